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

for (const button of all(".copy")) {
  const label = button.textContent;
  const source = button.nextElementSibling;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.value);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = label), 1500);
    } catch {
      // Viewers in mail and chat programs refuse the clipboard, so the reader gets the text to copy.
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
  const select = box.querySelector("select");
  follow(select, () => all(".panel", box).forEach((panel, at) => (panel.hidden = at !== select.selectedIndex)));
}

for (const range of all(".slider input")) {
  follow(range, () => range.parentElement.style.setProperty("--split", `${range.value}%`));
}

for (const link of all('a[href^="#stage-"]')) {
  link.addEventListener("click", () => (document.getElementById(link.hash.slice(1)).parentElement.open = true));
}
