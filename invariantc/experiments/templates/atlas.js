"use strict";
const body = document.querySelector("tbody");
const rows = [...body.rows];
const headings = [...document.querySelectorAll("thead th")];
const announce = (text) => { document.getElementById("status").textContent = text; };

// Ties keep the first order, and empty cells come last either way.
function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const direction = sign > 0 ? "ascending" : "descending";
  const key = (row) => {
    const place = row.cells[heading.cellIndex].dataset.place;
    return place === "" ? rows.length : sign * Number(place);
  };
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", direction);
  body.replaceChildren();
  body.append(...[...rows].sort((first, second) => key(first) - key(second)));
  announce(`Sorted by ${heading.textContent}, ${direction}`);
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: press Ctrl+C";
  }
  announce(button.textContent);
  setTimeout(() => { button.textContent = "Copy LaTeX"; }, 2000);
}

headings.forEach((heading) => heading.addEventListener("click", () => sortBy(heading)));
body.addEventListener("click", ({ target }) => target.matches(".copy") && copy(target));
