// Sphinx's search needs every word of the query on one page. A pasted error also holds the user's
// own names and sizes, so it finds nothing. This puts the matching entries of KNOWN_ERRORS first.
const TOOLS = `Give your module to <a href="docs/verify.html">verify</a>, or your file to
  <a href="docs/doctor.html">the doctor</a>, or look through
  <a href="docs/advice-and-errors.html#error-messages">the list of errors</a>.`;

function adviceFor({ entries, isSure }) {
  if (isSure) return "";
  if (entries.length) return `These words can have other causes than those below. ${TOOLS}`;
  return `Is this an error message? It is not one that we know. ${TOOLS}`;
}

function showAdvice(text) {
  document.getElementById("error-advice")?.remove();
  const paragraph = `<p id="error-advice">${text}</p>`;
  if (text) Search.status.insertAdjacentHTML("beforebegin", paragraph);
}

// In the form of Sphinx's results, which it shows from the last to the first.
function asResults({ entries, isSure }) {
  const label = isSure ? "Error" : "Possibly";
  const row = (one) => [one.page, `${label}: ${one.title}`, `#${one.anchor}`, null, 0, "", "title"];
  return entries.map(row).reverse();
}

// Sphinx would offer an entry whose heading is only similar to the query.
const isEntry = ([page, , anchor]) =>
  KNOWN_ERRORS.some((entry) => entry.page === page && `#${entry.anchor}` === anchor);

// Sphinx's own advice is about categories, which this site does not have.
function mendSummary() {
  const summary = document.querySelector(".search-summary");
  if (summary?.textContent.includes("enough categories")) {
    summary.textContent = "No page was found.";
  }
}

// Capturing makes this run before Sphinx's own listener, which may start the search.
window.addEventListener(
  "DOMContentLoaded",
  () => {
    if (typeof Search === "undefined") return;
    new MutationObserver(mendSummary).observe(document.body, { childList: true, subtree: true });
    const searchPages = Search._performSearch;
    Search._performSearch = (query, ...terms) => {
      const match = matchError(query, KNOWN_ERRORS);
      showAdvice(adviceFor(match));
      return [...searchPages(query, ...terms).filter((one) => !isEntry(one)), ...asResults(match)];
    };
  },
  { capture: true },
);
