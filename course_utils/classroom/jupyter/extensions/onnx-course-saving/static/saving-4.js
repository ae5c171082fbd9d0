// A JupyterLab extension that needs no build step. Browsers cache this file for a year, so raise
// the number in its name, and in package.json, whenever you change it.
//
// 1. An edit is on the disk before any cell runs. So an answer that has a verdict cannot be lost.
// 2. One save runs at a time. JupyterLab takes its own overlapping saves for another program's.
// 3. If the file has changed on the disk, as by `onnx-course update`, and the learner has no
//    unsaved edit, the notebook is loaded again.
// 4. A save that comes before the kernel has started keeps the stored widgets.
// 5. A save does not write over a change that came while it was under way. The server's half of
//    this is in conditional_saves.py.
(() => {
  const DELAY_MS = 2000; // from any other change, such as an output, to its save
  const LONGEST_DELAY_MS = 120000;
  const WIDGET_STATE = "application/vnd.jupyter.widget-state+json";

  /** ipywidgets reads the stored widgets only once it has a kernel. Until then it saves none. */
  function keepStoredWidgets(model) {
    const setMetadata = model.setMetadata.bind(model);
    model.setMetadata = (key, value) => {
      const isEmpty = key === "widgets" && !Object.keys(value?.[WIDGET_STATE]?.state ?? {}).length;
      if (!isEmpty) setMetadata(key, value);
    };
  }

  const savesUnderWay = new Map(); // by path: the hash that a save has `seen`, and has `written`
  const isConflict = (error) => error.response?.status === 409;

  /** JupyterLab saves in three requests: it gets the file's hash, writes, and gets the new hash. */
  function makeSavesConditional(contents) {
    const get = contents.get.bind(contents);
    const put = contents.save.bind(contents);
    contents.get = async (path, options) => {
      const hashes = options?.hash && savesUnderWay.get(path);
      const file = await get(path, options);
      if (!hashes) return file;
      hashes.seen = file.hash;
      return { ...file, hash: hashes.written ?? file.hash };
    };
    contents.save = async (path, options) => {
      const hashes = savesUnderWay.get(path) ?? {};
      try {
        const file = await put(path, { ...options, expected_hash: hashes.seen });
        hashes.written = file.hash;
        return file;
      } catch (error) {
        // JupyterLab shows no dialog for an error of this name. The Keeper will save again.
        if (hashes.seen && isConflict(error)) error.name = "ModalCancelError";
        throw error;
      }
    };
  }

  /** Keeps one open notebook and its file the same. */
  class Keeper {
    constructor(context, documents) {
      this.context = context;
      this.documents = documents;
      this.queue = context.ready.then(() => (this.saved = this.sources()));
      this.awaited = null; // the save that cells wait for
      this.timer = null;
      this.failures = 0; // in a row. Each shows a dialog, so each doubles the wait for the next.
      this.declined = false; // the learner has cancelled a dialog, such as "File Changed"

      const save = context.save.bind(context);
      const revert = context.revert.bind(context);
      context.save = () => this.inTurn(() => this.write(save));
      context.revert = async () => {
        await revert();
        this.saved = this.sources();
        this.declined = false;
      };
      context.model.contentChanged.connect(() => this.saveSoon());
    }

    sources() {
      return JSON.stringify([...this.context.model.cells].map((cell) => cell.sharedModel.source));
    }

    hasEdits() {
      return this.sources() !== this.saved;
    }

    savesByItself() {
      const { isDisposed, contentsModel } = this.context;
      return this.documents.autosave && !isDisposed && contentsModel?.writable;
    }

    /** Run `task` when all earlier ones have ended. */
    inTurn(task) {
      const done = this.queue.then(task);
      this.queue = done.catch(() => {});
      return done;
    }

    async reloadIfChanged() {
      const { path, contentsModel, isDisposed } = this.context;
      if (isDisposed || this.hasEdits()) return;
      const request = this.documents.services.contents.get(path, { content: false, hash: true });
      const file = await request.catch(() => contentsModel); // saving reports such trouble
      if (file.hash !== contentsModel.hash && !this.hasEdits()) await this.context.revert();
    }

    async write(save) {
      await this.reloadIfChanged();
      const sources = this.sources();
      const { path } = this.context;
      savesUnderWay.set(path, {});
      try {
        await save().finally(() => savesUnderWay.delete(path));
      } catch (error) {
        if (error.name === "ModalCancelError" && isConflict(error)) return this.write(save);
        this.declined = error.name === "ModalCancelError";
        this.failures += 1;
        this.saveSoon();
        throw error;
      }
      this.declined = false;
      this.failures = 0;
      this.saved = sources;
      // JupyterLab now counts edits that were made during the save as saved.
      if (this.hasEdits()) this.context.model.dirty = true;
    }

    saveSoon() {
      this.timer ??= setTimeout(async () => {
        await this.queue;
        this.timer = null;
        if (this.savesByItself() && !this.declined) this.context.save().catch(() => {});
      }, Math.min(DELAY_MS * 2 ** this.failures, LONGEST_DELAY_MS));
    }

    /** All cells wait for the same save, so they reach the kernel in their order. */
    async saveBeforeRunning(cell) {
      if (this.savesByItself() && this.hasEdits()) {
        cell.clearExecution(); // an old verdict must not be saved under a new answer
        cell.executionState = "running";
        const sources = this.sources();
        if (sources !== this.awaited?.sources) {
          const awaited = { sources };
          awaited.save = this.context.save().catch(() => {}).then(() => delete awaited.sources);
          this.awaited = awaited;
        }
      }
      await this.awaited?.save;
    }
  }

  function plugin(notebooks, { IDocumentManager }) {
    return {
      id: "onnx-course-saving:cell-executor",
      autoStart: true,
      provides: notebooks.INotebookCellExecutor,
      requires: [IDocumentManager],
      activate(app, documents) {
        makeSavesConditional(documents.services.contents);
        const keepers = new WeakMap(); // by a notebook's model, which its views share
        app.docRegistry.addWidgetExtension("Notebook", {
          createNew(_, context) {
            if (!keepers.has(context.model)) {
              keepers.set(context.model, new Keeper(context, documents));
              keepStoredWidgets(context.model);
            }
          },
        });

        const lookAtFile = () => {
          const keeper = keepers.get(app.shell.currentWidget?.context?.model);
          keeper?.inTurn(() => keeper.reloadIfChanged());
        };
        app.shell.currentChanged?.connect(lookAtFile);
        window.addEventListener("focus", lookAtFile);

        return {
          async runCell(options) {
            if (options.cell.model.type === "code") {
              await keepers.get(options.notebook)?.saveBeforeRunning(options.cell.model);
            }
            return options.cell.isDisposed ? false : notebooks.runCell(options);
          },
        };
      },
    };
  }

  // JupyterLab loads an extension as a "module federation" container: `init` hands over
  // JupyterLab's own packages, and `get` asks for the plugin.
  let shared;
  const load = async (name) => (await Object.values(shared[name])[0].get())();
  (window._JUPYTERLAB ??= {})["onnx-course-saving"] = {
    init(packages) {
      shared = packages;
    },
    async get() {
      const packages = ["@jupyterlab/notebook", "@jupyterlab/docmanager"].map(load);
      const made = plugin(...(await Promise.all(packages)));
      return () => made;
    },
  };
})();
