
// Finds a code or a name in the page's groups and tables, whether or not they are folded away.
const MOST_FOUND = 40;
const searchBox = document.querySelector(".search");
const searchInput = searchBox.querySelector("input");
const foundList = searchBox.querySelector(".found");
let entries;

// People write codes with and without their dots.
function simplified(text) {
  return text.toLowerCase().replaceAll(".", "");
}

function entryOf(element) {
  const cells = element.matches("tr") ? [...element.cells].filter((cell) => !cell.matches(".n, .plot")) : [];
  const text = element.matches("tr") ? cells.map((cell) => cell.textContent).join(" · ") : titleOf(element);
  // In ICD and ATC a code begins with the code above it. A chapter such as IX has no digit, and is passed over.
  const branch = text.match(/\b(?:ICD|ATC)\w*:([A-Z]?\d[\w.]*)(?:-([\w.]+))?(?: \([^()]*\))? and below/);
  const range = branch && [simplified(branch[1]), simplified(branch[2] ?? branch[1])];
  return { element, text, key: simplified(text), range };
}

function titleOf(fold) {
  return fold.firstElementChild.firstChild.textContent;
}

function liesUnder(code, [first, last]) {
  return /\d/.test(code) && code.slice(0, first.length) >= first && code.slice(0, last.length) <= last;
}

function placeOf(element) {
  const places = [];
  for (let fold = element; (fold = fold.parentElement.closest("details")); ) places.unshift(titleOf(fold));
  return [element.closest("section").querySelector("h2").textContent, ...places].join(" › ");
}

function matchesOf(query) {
  entries ??= [...document.querySelectorAll("main details[id], main tbody tr")].map(entryOf);
  const words = simplified(query).split(/\s+/);
  const code = simplified(query).replace(/^\w+:/, "");
  return entries.flatMap((entry) => {
    if (words.every((word) => entry.key.includes(word))) return [{ ...entry, remark: "" }];
    const isAbove = entry.range && entry.element.matches("tr") && liesUnder(code, entry.range);
    return isAbove ? [{ ...entry, remark: `${query} would lie under this. ` }] : [];
  });
}

function resultOf({ element, text, remark }) {
  const made = button(text, () => {
    foundList.hidden = true;
    reveal(element);
  });
  const place = document.createElement("span");
  place.className = "aside";
  place.textContent = remark + placeOf(element);
  made.append(place);
  return made;
}

function search() {
  const query = searchInput.value.trim();
  foundList.hidden = query.length < 2;
  if (foundList.hidden) return;
  const matches = matchesOf(query);
  const count = document.createElement("p");
  count.textContent = `${matches.length} found${matches.length > MOST_FOUND ? `; these are the first ${MOST_FOUND}` : ""}.`;
  if (!matches.length) count.textContent = "Not named on this page. A broader code may still cover it.";
  foundList.replaceChildren(count, ...matches.slice(0, MOST_FOUND).map(resultOf));
}

searchBox.hidden = false;
searchInput.addEventListener("input", search);
searchInput.addEventListener("focus", search);
searchInput.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !foundList.hidden) foundList.querySelector("button")?.click();
});
document.addEventListener("click", (event) => {
  if (!searchBox.contains(event.target)) foundList.hidden = true;
});
