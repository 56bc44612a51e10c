"use strict";
// The page is complete without this script, which adds sorting and a button that opens every fold.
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
