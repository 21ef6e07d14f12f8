// A click, a tap or Enter shows a figure enlarged, with its description. Another click closes it.

const zoom = document.createElement("dialog");
zoom.className = "zoom";
zoom.innerHTML = `
  <header><span></span><button class="button primary">Close</button></header>
  <div><img></div>
  <p></p>`;
zoom.addEventListener("click", () => zoom.close());
// Sphinx takes Escape for itself, to clear the marks of a search.
zoom.addEventListener("keydown", (event) => event.stopPropagation());
document.body.append(zoom);

function enlarge(figure) {
  const { naturalWidth: width, naturalHeight: height } = figure;
  const filling = Math.min((0.95 * innerWidth) / width, (0.75 * innerHeight) / height);
  // On a phone a plot keeps its full size, and is panned. A thumbnail would only blur if huge.
  const scale = Math.min(Math.max(filling, 1), 5);
  const picture = zoom.querySelector("img");
  picture.src = figure.src;
  picture.alt = figure.alt;
  picture.style.width = `${scale * width}px`;
  zoom.querySelector("p").textContent = figure.alt;
  zoom.querySelector("span").textContent = scale * width > innerWidth ? "Swipe to see it all" : "";
  zoom.showModal();
}

for (const figure of document.querySelectorAll("article img:not(a img)")) {
  figure.tabIndex = 0;
  figure.addEventListener("click", () => enlarge(figure));
  figure.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // or the same key would press Close
    enlarge(figure);
  });
}
