// Run model.onnx on a picture, with onnxruntime-web.
const COLUMNS = 6; // x1, y1, x2, y2, score, class

async function download(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name} is missing`);
  return response;
}

// A browser refuses a module unless the host sends it with the type of JavaScript, and many hosts
// do not know ".mjs" or ".wasm". So we download the files, and state their types ourselves.
async function addressOf(name, type) {
  const bytes = await (await download(name)).arrayBuffer();
  return URL.createObjectURL(new Blob([bytes], { type }));
}

let ort;
async function loadRuntime() {
  const [library, mjs, wasm] = await Promise.all([
    addressOf("ort.wasm.min.mjs", "text/javascript"),
    addressOf("ort-wasm-simd-threaded.mjs", "text/javascript"),
    addressOf("ort-wasm-simd-threaded.wasm", "application/wasm"),
  ]);
  ort = await import(library);
  ort.env.wasm.wasmPaths = { mjs, wasm };
  ort.env.wasm.numThreads = 1; // more would need special headers from the web server
}

// A canvas has four bytes for each pixel: red, green, blue and alpha. The model wants three.
function asTensor({ data, width, height }) {
  const rgb = new Uint8Array(height * width * 3);
  for (let pixel = 0; pixel < height * width; pixel++) {
    for (let colour = 0; colour < 3; colour++) {
      rgb[3 * pixel + colour] = data[4 * pixel + colour];
    }
  }
  return new ort.Tensor("uint8", rgb, [height, width, 3]);
}

// Returns a function from a canvas to its detections, each an array of six numbers.
async function loadDetector(contract) {
  await loadRuntime();
  const session = await ort.InferenceSession.create("model.onnx");
  const minScore = new ort.Tensor("float32", [Number(contract.min_score)], []);

  return async function detect(canvas) {
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const { detections } = await session.run({ image: asTensor(pixels), min_score: minScore });
    const row = (_, n) => [...detections.data.slice(COLUMNS * n, COLUMNS * (n + 1))];
    return Array.from({ length: detections.dims[0] }, row);
  };
}
