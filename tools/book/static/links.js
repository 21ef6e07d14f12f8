// Makes links end where a reader expects them to.

// See `button` in downloads.py.
if (location.protocol === "file:") {
  for (const link of document.querySelectorAll("a[data-content]")) {
    link.href = `data:application/octet-stream;base64,${link.dataset.content}`;
  }
}

// On a phone the contents are a dialog, which the theme leaves open over the chosen section.
for (const dialog of document.querySelectorAll("dialog[id$=sidebar-modal]")) {
  dialog.addEventListener("click", (event) => {
    if (event.target.closest("a")) dialog.close();
  });
}

// Equations move the text as they are drawn, and marking a word inside their TeX would break them.
pageIsLaidOut.then(() => {
  const [arrival] = performance.getEntriesByType("navigation");
  if (arrival.type !== "navigate") return; // after Back or Reload, the browser keeps the place
  document.querySelector(":target")?.scrollIntoView({ behavior: "instant" });
  SphinxHighlight.highlightSearchWords();
});
