// Press "next" to the end of a deck, and return what is wrong with each slide.
async () => {
  const faults = [];
  const state = () => JSON.stringify(Reveal.getIndices());
  const seen = new Set();
  Reveal.configure({ fragments: false }); // each slide shows all its steps at once

  function examine(slide) {
    const complain = (text) => faults.push(`${text}, on slide ${Reveal.getIndices().h + 1}`);
    if (!slide.querySelector("h2")?.textContent.trim()) complain("no title");
    for (const part of slide.querySelectorAll("h2, p, li, pre, td, img")) {
      const { left, top, right, bottom, height } = part.getBoundingClientRect();
      const isCut = part.scrollWidth > part.clientWidth + 1;
      if (left < 0 || top < 0 || right > innerWidth || bottom > innerHeight || isCut) {
        complain("off the screen");
      }
      if (parseFloat(getComputedStyle(part).fontSize) < 14) complain("too small");
      if (part.nodeName === "IMG" && (!part.naturalWidth || height < 140)) complain("no picture");
    }
    if (slide.querySelector("img") && !slide.querySelector("p, li, table")) complain("unexplained");
  }

  for (let before = null; before !== state(); ) {
    before = state();
    if (!seen.has(Reveal.getCurrentSlide())) examine(Reveal.getCurrentSlide());
    seen.add(Reveal.getCurrentSlide());
    document.body.dispatchEvent(new KeyboardEvent("keydown", { keyCode: 34, bubbles: true }));
    await new Promise((resume) => setTimeout(resume));
  }
  if (seen.size < Reveal.getTotalSlides()) faults.push("not reached: the last slide");
  return [...new Set(faults)];
};
