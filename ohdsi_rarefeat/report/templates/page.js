"use strict";
// The page can be read without any script. This one adds sorting, and opens folds.
const collator = new Intl.Collator("en", { numeric: true });

function button(text, onClick) {
  const made = document.createElement("button");
  made.type = "button";
  made.textContent = text;
  made.addEventListener("click", onClick);
  return made;
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const numeric = heading.classList.contains("n");
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: numeric ? cell.dataset.value?.replace("inf", "Infinity") : cell.textContent };
  });
  // Empty cells come last in either direction.
  keyed.sort((a, b) => !a.key - !b.key || sign * (numeric ? a.key - b.key : collator.compare(a.key, b.key)) || 0);
  body.append(...keyed.map((each) => each.row));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const heading of document.querySelectorAll("table.sortable th")) {
  heading.replaceChildren(button(heading.textContent, () => sortBy(heading)));
}

const folds = document.querySelectorAll("details");
if (folds.length) {
  const toggle = button("Expand all", () => {
    const open = toggle.textContent === "Expand all";
    for (const fold of folds) fold.open = open;
    toggle.textContent = open ? "Collapse all" : "Expand all";
  });
  document.querySelector("nav").append(toggle);
}

function reveal(element) {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  document.querySelector(".revealed")?.classList.remove("revealed");
  element.classList.add("revealed");
  element.scrollIntoView({ block: element.matches("details") ? "start" : "center" });
}

function revealLinkedFold(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (target?.matches("details")) reveal(target);
}

document.addEventListener("click", (event) => revealLinkedFold(event.target.closest("a[href^='#']")?.hash ?? "#none"));
if (location.hash) revealLinkedFold(location.hash);

// The style sheet does the same without a script, but only in recent browsers.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details.printed:not([open])");
  for (const fold of closed) fold.open = true;
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});
