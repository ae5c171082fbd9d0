// Which entries of the errors pages fit a pasted message? tools/error_index.py lists the entries.
// A phrase must stand in the message letter for letter: `onnx` is not `onnx_tf`. Only the case,
// the spaces and the kind of quotation mark may differ.
const GAP = "…"; // in a phrase, it stands for the user's own names and numbers
const LONGEST_GAP = 300;
const MOST_GUESSES = 3; // a part of a message that fits more entries says nothing
const REPORTS_FAILURE = /\w(error|exception)\b|\b(error|exception|failure):|\btraceback\b/;
const QUOTED = /\B'[^']*'\B/g; // a warning may quote the name of an error

function plain(text) {
  return text
    .replace(/\x1b?\[[\d;]+m/g, "") // a terminal's colours
    .replace(/\\[nt]/g, " ") // a message that was printed with repr
    .replace(/\\?["'`‘’“”]/g, "'")
    .replace(/\s+/g, " ")
    .trim()
    .toLowerCase();
}

function patternOf(phrase) {
  const literal = (part) => part.trim().replace(/[^\w ]/g, "\\$&").replaceAll(" ", " ?");
  const text = plain(phrase);
  const [start, end] = [/^\w/, /\w$/].map((edge) => (edge.test(text) ? "\\b" : ""));
  const middle = text.split(GAP).map(literal).join(`.{0,${LONGEST_GAP}}?`);
  return new RegExp(start + middle + end, "g");
}

function findsIn(message, entries, phrasesOf) {
  return entries.flatMap((entry) =>
    phrasesOf(entry).flatMap((phrase) =>
      [...message.matchAll(patternOf(phrase))].map(({ index, 0: text }) => ({
        entry,
        phrase,
        start: index,
        end: index + text.length,
      })),
    ),
  );
}

// The entries found, from the message's end to its start. If one entry's words are a part of
// another's, only the more exact entry counts.
function mostExact(finds) {
  const isInside = (one, other) =>
    one.entry !== other.entry &&
    one.phrase.length < other.phrase.length &&
    other.start <= one.start &&
    one.end <= other.end;
  const beaten = finds.filter((one) => finds.some((other) => isInside(one, other)));
  const entries = [...finds].sort((a, b) => b.end - a.end).map((find) => find.entry);
  return [...new Set(entries)].filter((entry) => !beaten.some((find) => find.entry === entry));
}

function entriesWithWords(words, entries) {
  if (!/\w.* .*\w/.test(words) || words.includes(GAP)) return [];
  const pattern = patternOf(words);
  const hasThem = (phrase) => plain(phrase).search(pattern) >= 0;
  const found = entries.filter((entry) => [...entry.sure, ...entry.unsure].some(hasThem));
  return found.length <= MOST_GUESSES ? found : [];
}

// Returns the entries, the best first, and whether the first one is certainly the right one.
function matchError(query, entries) {
  const message = plain(query);
  const found = mostExact(findsIn(message, entries, (entry) => entry.sure));
  const errors = found.filter((entry) => !entry.isWarning);
  if (errors.length) return { entries: errors, isSure: errors.length === 1 };

  // A warning that we know does not explain an error that we do not know.
  if (found.length && !REPORTS_FAILURE.test(message.replace(QUOTED, ""))) {
    return { entries: found, isSure: true };
  }

  const guesses = mostExact(findsIn(message, entries, (entry) => entry.unsure));
  return { entries: guesses.length ? guesses : entriesWithWords(message, entries), isSure: false };
}
