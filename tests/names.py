"""Which global names a cell sets, and which it takes from the cells before it."""

import ast
import builtins
import symtable


def _globals_in(scope):
    """The global names that the functions, classes and comprehensions in a scope read."""
    for inner in scope.get_children():
        yield from (symbol.get_name() for symbol in inner.get_symbols() if symbol.is_global())
        yield from _globals_in(inner)


class Names(ast.NodeVisitor):
    """Walks a cell in the order in which it runs."""

    def __init__(self, source):
        self.sets, self.takes = set(), set()
        self.takes_when_called = {}  # for each function or class that the cell defines
        self.visit(ast.parse(source))

    def read(self, names):
        for name in set(names):
            if name not in self.sets:
                self.takes.add(name)

    def visit_Name(self, node):
        if isinstance(node.ctx, ast.Load | ast.Del):
            self.read([node.id])
        if isinstance(node.ctx, ast.Store | ast.Del):
            self.sets.add(node.id)

    def visit_Assign(self, node):
        for part in (node.value, *node.targets):
            self.visit(part)

    def visit_AugAssign(self, node):
        self.read(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        self.visit(node.target)

    def visit_For(self, node):
        for part in (node.iter, node.target, *node.body, *node.orelse):
            self.visit(part)

    def visit_alias(self, node):
        self.sets.add((node.asname or node.name).partition(".")[0])

    def visit_FunctionDef(self, node):
        scope = symtable.symtable(ast.unparse(node), "cell", "exec")
        self.read(symbol.get_name() for symbol in scope.get_symbols() if symbol.is_referenced())
        self.sets.add(node.name)
        self.takes_when_called[node.name] = set(_globals_in(scope))

    def visit_Lambda(self, node):
        scope = symtable.symtable(f"lambda: ({ast.unparse(node)})", "cell", "exec")
        self.read(_globals_in(scope))

    visit_ClassDef = visit_AsyncFunctionDef = visit_FunctionDef
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_Lambda


def reused(sources):
    """The names that one cell needs from another, and that more than one cell sets."""
    cells = [Names(source) for source in sources]
    shared = set()
    for cell in cells:
        shared |= cell.takes.union(*cell.takes_when_called.values())
    setters = {name: [n for n, cell in enumerate(cells) if name in cell.sets] for name in shared}
    return {name: places for name, places in setters.items() if len(places) > 1}


def taken_by(source):
    """The names that a cell takes from outside, at once or when its functions are called."""
    cell = Names(source)
    return cell.takes | (set().union(*cell.takes_when_called.values()) - cell.sets)


def needs(source):
    """Those of them that another cell must set."""
    return taken_by(source) - vars(builtins).keys()


def with_all_it_needs(sources):
    """The last cell, after those of the earlier ones that it cannot do without."""
    chosen, missing = sources[-1:], needs(sources[-1])
    for source in reversed(sources[:-1]):
        if missing & (sets := Names(source).sets):
            chosen, missing = [source, *chosen], (missing - sets) | needs(source)
    return chosen
