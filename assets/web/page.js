// The page around detector.js: its self-test, drawing, choosing a picture, and showing the boxes.
const byId = (id) => document.getElementById(id);
const picture = byId("picture");
const pen = picture.getContext("2d", { willReadFrequently: true });
const SIDE = 384; // of an empty drawing, in pixels
const MAX_SIDE = 2048; // a larger photo is reduced to this, which is far more than the model sees

function say(text, failed = false) {
  byId("status").textContent = text;
  byId("status").className = failed ? "failed" : "";
}

function blank(width, height, colour) {
  Object.assign(picture, { width, height });
  pen.fillStyle = colour;
  pen.fillRect(0, 0, width, height);
  for (const canvas of [picture, byId("boxes")]) {
    canvas.style.width = `${(100 * width) / Math.max(width, height)}%`;
  }
}

async function showFile(file, maxPixels) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error("it is no picture that this browser can read");
  });
  const { width, height } = bitmap;
  const fits = [MAX_SIDE / width, MAX_SIDE / height, Math.sqrt(maxPixels / (width * height))];
  const size = [width, height].map((n) => Math.max(Math.floor(n * Math.min(1, ...fits)), 1));
  blank(...size, "white"); // shows through transparent parts
  pen.imageSmoothingQuality = "high";
  pen.drawImage(bitmap, 0, 0, ...size);
  bitmap.close();
}

function showStrokes(strokes) {
  blank(SIDE, SIDE, "black");
  Object.assign(pen, { lineWidth: 10, lineCap: "round", strokeStyle: "white" });
  pen.stroke(strokes);
}

function showBoxes(rows) {
  const scale = (2 * SIDE) / Math.max(picture.width, picture.height);
  const size = { width: scale * picture.width, height: scale * picture.height };
  const overlay = Object.assign(byId("boxes"), size).getContext("2d");
  Object.assign(overlay, { lineWidth: 4, font: "bold 30px sans-serif", textBaseline: "top" });
  for (const row of rows) {
    const [x1, y1, x2, y2] = row.slice(0, 4).map((value) => scale * value);
    overlay.strokeStyle = overlay.fillStyle = "lime";
    overlay.strokeRect(x1, y1, x2 - x1, y2 - y1);
    // Over a narrow box, the score would cover the label of the next digit.
    const full = `${row[5]}: ${row[4].toFixed(2)}`;
    const label = overlay.measureText(full).width < x2 - x1 ? full : `${row[5]}`;
    const width = overlay.measureText(label).width + 8;
    const left = Math.max(Math.min(x1 - 2, size.width - width), 0);
    const top = Math.max(Math.min(y1, size.height) - 34, 0);
    overlay.fillRect(left, top, width, 34);
    overlay.fillStyle = "black";
    overlay.fillText(label, left + 4, top + 3);
  }
  const digits = rows.toSorted((a, b) => a[0] - b[0]).map((row) => row[5]);
  say(digits.length ? `Found, from left to right: ${digits.join(" ")}` : "No digit found.");
}

function sameBoxes(found, expected, atol) {
  const isClose = (a, b) => a.every((value, n) => Math.abs(value - b[n]) <= atol);
  const hasPartner = (row) => found.some((other) => isClose(row, other));
  return found.length === expected.length && expected.every(hasPartner);
}

// The reference pictures take the same way as a visitor's: through the canvas.
async function selfTest(detect, { contract, atol, detections }) {
  const found = {};
  for (const name of Object.keys(detections)) {
    await showFile(await (await download(`reference/${name}.png`)).blob(), contract.max_pixels);
    found[name] = await detect(picture);
  }
  const wrong = Object.keys(found).filter((name) => !sameBoxes(found[name], detections[name], atol));
  const verdict = wrong.length ? `FAILED on ${wrong.join(", ")}` : "passed";
  byId("self-test").textContent = `Self-test: ${verdict}`;
  byId("self-test").className = wrong.length ? "failed" : "";
  byId("results").textContent = JSON.stringify({ verdict, found });
}

function listen(detect, contract) {
  // One run at a time. Changes that come meanwhile share the next run.
  let isStale = false;
  let runs = Promise.resolve();
  function update() {
    isStale = true;
    runs = runs.then(async () => {
      if (!isStale) return;
      isStale = false;
      await detect(picture).then(showBoxes, (error) => say(`The model failed: ${error}`, true));
    });
  }

  let strokes; // null while the canvas holds a picture, which the first stroke replaces
  function clear() {
    strokes = new Path2D();
    showStrokes(strokes);
    update();
  }

  const stage = byId("stage"); // it stays square, also around a picture that is not
  const lastPlaces = new Map(); // of each mouse or finger that is down
  function draw(event) {
    const { left, top, width } = stage.getBoundingClientRect();
    const place = [event.clientX - left, event.clientY - top].map((n) => (n * SIDE) / width);
    strokes.moveTo(...(lastPlaces.get(event.pointerId) ?? place));
    strokes.lineTo(...place);
    showStrokes(strokes);
    lastPlaces.set(event.pointerId, place);
  }

  stage.onpointerdown = (event) => {
    if (event.button !== 0) return;
    if (!strokes) clear();
    stage.setPointerCapture(event.pointerId);
    draw(event);
  };
  stage.onpointermove = (event) => lastPlaces.has(event.pointerId) && draw(event);
  // The model runs when a stroke ends. During a stroke, it would make a slow phone lose points.
  stage.onpointerup = stage.onpointercancel = (event) => {
    if (lastPlaces.delete(event.pointerId)) update();
  };
  byId("clear").onclick = clear;
  byId("choose").onclick = () => byId("file").click();
  byId("file").onchange = async ({ target }) => {
    const [file] = target.files;
    if (!file) return;
    try {
      await showFile(file, contract.max_pixels);
      strokes = null;
      lastPlaces.clear();
      update();
    } catch (error) {
      say(`Cannot use ${file.name}: ${error.message}.`, true);
    }
    target.value = ""; // so that the same file can be chosen again
  };
  for (const id of ["clear", "choose", "file"]) byId(id).disabled = false;
  showStrokes((strokes = new Path2D()));
  say("Ready. Draw in the black square.");
}

async function start() {
  if (location.protocol === "file:") {
    const command = "python -m http.server --bind 127.0.0.1";
    throw new Error(`it was opened as a file. Serve its folder with: ${command}`);
  }
  say("Loading the model…");
  const reference = await (await download("reference/expected.json")).json();
  const detect = await loadDetector(reference.contract);
  await selfTest(detect, reference);
  listen(detect, reference.contract);
}

start().catch((error) => {
  say(`The page could not start: ${error.message ?? error}`, true);
  byId("results").textContent = JSON.stringify({ verdict: byId("status").textContent, found: {} });
});
