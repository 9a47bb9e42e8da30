"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The first click puts the best first. Cells without a value stay last either way.
function sortBy(heading) {
  const table = heading.closest("table");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : heading.dataset.better === "higher";
  all("[aria-sort]", table).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const sign = descending ? -1 : 1;
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    if (heading.matches(".text")) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const [x, y] = [a, b].map((cell) => Number(cell.dataset.value));
    return Number.isNaN(x) - Number.isNaN(y) || sign * ((x > y) - (x < y));
  };
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
}

for (const heading of all(".scores thead th")) heading.addEventListener("click", () => sortBy(heading));

// A file comes in pieces. One that belongs to a row gives way to the same part of the row that is now in its place.
function inScreenOrder(pieces, table) {
  const order = [...table.tBodies[0].rows].map((row) => row.dataset.row);
  const texts = new Map(pieces.map(([text, row, part]) => [`${row} ${part}`, text]));
  return pieces.map(([text, row, part]) => (row === null ? text : texts.get(`${order[row]} ${part}`))).join("");
}

for (const button of all(".copy")) {
  const label = button.textContent;
  const source = button.nextElementSibling;
  button.addEventListener("click", async () => {
    const text = inScreenOrder(JSON.parse(button.dataset.pieces), button.closest("article").querySelector(".scores"));
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = label), 1500);
    } catch {
      // Viewers in mail and chat programs refuse the clipboard, so the reader gets the text to copy.
      source.value = text;
      source.hidden = false;
      source.select();
    }
  });
}

// A reload restores the controls' values, so each is also applied at the start.
function follow(control, apply) {
  control.addEventListener("input", apply);
  addEventListener("pageshow", apply);
}

for (const box of all(".switch")) {
  const selects = all("select", box);
  const show = () => {
    const chosen = selects.map((select) => select.selectedIndex).join(" ");
    for (const panel of all(".panel", box)) panel.hidden = panel.dataset.at !== chosen;
  };
  for (const select of selects) follow(select, show);
}

for (const range of all(".slider input")) {
  follow(range, () => range.parentElement.style.setProperty("--split", `${range.value}%`));
}

for (const link of all('a[href^="#stage-"]')) {
  link.addEventListener("click", () => (document.getElementById(link.hash.slice(1)).open = true));
}

const nav = document.querySelector("nav");
new ResizeObserver(() => (document.documentElement.style.scrollPaddingTop = `${nav.offsetHeight + 12}px`)).observe(nav);

// A row opens its own details, with a copy of each of its stages from the training section.
const dialog = document.querySelector("dialog");
for (const details of all(".scores template")) {
  details.closest("tr").addEventListener("click", () => {
    if (!getSelection().isCollapsed) return; // the reader is selecting a number
    dialog.lastElementChild.replaceChildren(details.content.cloneNode(true));
    for (const place of all("[data-stage]", dialog)) {
      const stage = document.getElementById(place.dataset.stage).cloneNode(true);
      stage.removeAttribute("id");
      stage.open = true;
      place.replaceWith(stage);
    }
    dialog.showModal();
  });
}

// Part of a number would read as another number, so a column that an edge cuts is blank. A cue counts those out of view.
function markEdges(table) {
  const box = table.parentElement;
  const [method, ...headings] = table.rows[0].cells;
  const left = method.getBoundingClientRect().right - 4;
  const right = box.getBoundingClientRect().right + 4;
  box.style.scrollPaddingLeft = `${method.offsetWidth}px`;
  let before = 0;
  let after = 0;
  for (const heading of headings) {
    const edges = heading.getBoundingClientRect();
    before += edges.left < left;
    after += edges.right > right;
    const cut = (edges.left < left || edges.right > right) && edges.width < right - left && !heading.matches(".text");
    if (cut === heading.matches(".cut")) continue;
    for (const row of table.rows) row.cells[heading.cellIndex].classList.toggle("cut", cut);
  }
  const cues = [before && `← ${before} more`, after && `${after} more column${after > 1 ? "s" : ""} →`];
  box.previousElementSibling.textContent = cues.filter(Boolean).join(" · ");
}

for (const table of all(".scores")) {
  table.parentElement.addEventListener("scroll", () => markEdges(table));
  new ResizeObserver(() => markEdges(table)).observe(table.parentElement);
  table.tHead.addEventListener("focusin", ({ target }) => {
    if (target.matches(":focus-visible")) target.parentElement.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}
