// What is wrong with a page of the website, in a theme and with every fold open. For test_book.py.
async (theme) => {
  const all = (selector) => [...document.querySelectorAll(`article :is(${selector})`)];
  const box = (element) => element.getBoundingClientRect();
  const name = (element) => `${element.closest("section").id}: ${element.textContent.slice(0, 40)}`;

  function hasRawTex(part) {
    const copy = part.cloneNode(true);
    copy.querySelectorAll("code, pre, .math").forEach((code) => code.remove());
    return /[$\\]/.test(copy.textContent);
  }

  function isCutOff(part) {
    const scrolls = part.matches("pre") && part.scrollWidth > part.clientWidth + 1;
    return scrolls || box(part).right > box(part.closest("section")).right + 2;
  }

  function contentBox(cell) {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return box(range);
  }

  // As "44" and "1,106.3" would, to read as "441,106.3".
  function touchesTheNext(cell) {
    const next = cell.nextElementSibling;
    const isBesideIt = next?.checkVisibility() && box(cell).top === box(next).top;
    if (!isBesideIt || !cell.textContent || !next.textContent) return false;
    return contentBox(next).left - contentBox(cell).right < 7;
  }

  function isLight(color) {
    const [red, green, blue] = color.match(/[\d.]+/g).map(Number);
    return red + green + blue > 3 * 128;
  }

  function background(element) {
    const color = getComputedStyle(element).backgroundColor;
    return color.startsWith("rgba") ? background(element.parentElement) : color;
  }

  const isFaint = (part) => isLight(getComputedStyle(part).color) === isLight(background(part));
  const isUndescribed = ({ alt }) => !alt.includes(" ") || alt.startsWith("The figure that the code");

  document.documentElement.dataset.theme = theme;
  all("details").forEach((fold) => (fold.open = true));
  await Promise.allSettled(all("img:not([src^='data:'])").map((image) => image.decode()));
  await new Promise(requestAnimationFrame); // by then the page has heard of its new size

  return {
    "equations that are not drawn": all(".math:not(:has(mjx-math)), mjx-merror").map(name),
    "TeX in the prose": all("p, td, li").filter(hasRawTex).map(name),
    "cut off": all("mjx-math, table, pre, img, video").filter(isCutOff).map(name),
    "columns that touch": all("th, td:not(:has(.math))").filter(touchesTheNext).map(name),
    "faint text": all("td, mjx-math, pre, .text_html").filter(isFaint).map(name),
    "broken figures": all("img").filter((image) => !image.naturalWidth).map(name),
    "figures with no <!-- alt: --> comment": all("img").filter(isUndescribed).map(name),
    "the page scrolls sideways": document.documentElement.scrollWidth > innerWidth + 1,
  };
}
