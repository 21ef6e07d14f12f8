// Makes code, equations and tables fit the column, so that nothing is cut off on a phone.

const SMALLEST_EQUATION = 0.6; // of its usual size; one that is still too wide scrolls

// Each line becomes a block that knows its indentation, so that it can wrap further in than that.
function markLines(code) {
  const lines = code.innerHTML.trimEnd().split("\n");
  code.innerHTML = lines.map((line) => `<span class="code-line">${line}\n</span>`).join("");
  for (const line of code.children) {
    line.style.setProperty("--indent", `${line.textContent.match(/^ */)[0].length}ch`);
  }
}

function fitEquation(equation) {
  const formula = equation.querySelector("mjx-math");
  formula.style.removeProperty("font-size");
  if (formula.offsetWidth <= equation.clientWidth + 1) return;
  const share = (equation.clientWidth - 2) / formula.offsetWidth;
  formula.style.fontSize = `${Math.max(share, SMALLEST_EQUATION)}em`;
}

// A table that is too wide gets smaller type. If that is not enough, it becomes a list of rows.
function fitTable(table) {
  const isTooWide = () => table.offsetWidth > table.parentElement.clientWidth + 1;
  table.classList.remove("tight", "stacked");
  if (isTooWide()) table.classList.add("tight");
  if (isTooWide()) table.classList.replace("tight", "stacked");
}

function nameColumns(table) {
  const [header, ...rows] = table.rows;
  for (const cell of rows.flatMap((row) => [...row.cells])) {
    cell.dataset.column = header.cells[cell.cellIndex].textContent;
  }
}

function fit(part) {
  part.querySelectorAll("table").forEach(fitTable);
  part.querySelectorAll(".math").forEach(fitEquation);
}

document.querySelectorAll("article .highlight pre").forEach(markLines);
document.querySelectorAll("article table").forEach(nameColumns);

// Resolves when the page has its final layout. Only pages with equations have MathJax.
const pageIsLaidOut = new Promise((resolve) => addEventListener("load", resolve))
  .then(() => window.MathJax?.startup?.promise)
  .then(() => document.fonts.ready)
  .then(() => {
    fit(document);
    addEventListener("resize", () => fit(document));
    addEventListener("toggle", ({ target: fold }) => fit(fold), { capture: true });
  });
