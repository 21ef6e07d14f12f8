// Searches the SECTIONS that search.py wrote. The page and the stemmer are Sphinx's own.

const EXCERPT_LENGTH = 240; // characters
const stemmer = new Stemmer();
const knownStems = new Map();

function stem(word) {
  if (!knownStems.has(word)) knownStems.set(word, stemmer.stemWord(word.toLowerCase()));
  return knownStems.get(word);
}

// A word of four letters or more may be unfinished: "quat" finds "quaternion".
function matches(word, wanted) {
  return stem(word) === stem(wanted) || (wanted.length > 3 && word.toLowerCase().startsWith(wanted));
}

function occurrences(text, wanted) {
  return splitQuery(text).filter((word) => matches(word, wanted)).length;
}

// Zero unless the section has every word. A heading counts most, and code least.
function score(section, words, phrase) {
  let total = 0;
  for (const wanted of words) {
    const inHeading = occurrences(section.heading, wanted);
    const inText = occurrences(section.text, wanted);
    const inCode = occurrences(section.code, wanted);
    if (inHeading + inText + inCode === 0) return 0;
    total += 5 * Math.sign(inHeading) + Math.log2(1 + inText + inCode / 10);
  }
  const hasPhrase = (text) => text.toLowerCase().includes(phrase);
  return total + 5 * hasPhrase(section.heading) + 2 * hasPhrase(section.text);
}

function excerpt(text, words) {
  const isWanted = ([word]) => words.some((wanted) => matches(word, wanted));
  const first = [...text.matchAll(/[\p{L}\p{N}_]+/gu)].find(isWanted)?.index ?? 0;
  const start = text.lastIndexOf(" ", Math.max(first - EXCERPT_LENGTH / 3, 0)) + 1;
  const end = text.indexOf(" ", start + EXCERPT_LENGTH);
  const opening = start > 0 ? "… " : "";
  return opening + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
}

function resultItem(section, words) {
  const link = document.createElement("a");
  const highlight = encodeURIComponent(words.join(" "));
  link.href = `${section.address}?highlight=${highlight}#${section.anchor}`;
  link.textContent = [...new Set([section.page, section.heading])].join(" › ");

  const context = document.createElement("p");
  context.className = "context";
  context.textContent = excerpt(`${section.text} ${section.code}`, words);
  words.forEach((word) => _highlightText(context, word, "highlighted"));

  const item = document.createElement("li");
  item.append(link, context);
  return item;
}

Search.performSearch = (query) => {
  const phrase = query.trim().toLowerCase();
  const words = splitQuery(phrase).filter((word) => !stopwords.has(word));
  const found = SECTIONS.map((section) => ({ section, score: score(section, words, phrase) }))
    .filter((result) => result.score > 0)
    .sort((a, b) => b.score - a.score);

  const summary = document.createElement("p");
  summary.className = "search-summary";
  summary.textContent = found.length
    ? `Sections found: ${found.length}`
    : "No section has all of those words. Try fewer, or check their spelling.";
  const list = document.createElement("ul");
  list.className = "search";
  list.append(...found.map(({ section }) => resultItem(section, words)));
  document.getElementById("search-results").replaceChildren(summary, list);
};
