"use strict";

function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => heading.querySelector("button")?.addEventListener("click", () => {
    const flipped = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")];
    const order = flipped ?? heading.dataset.first;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", order);
    const sign = order === "ascending" ? 1 : -1;
    const rows = [...table.tBodies[0].rows].sort((one, other) => {
      const [a, b] = [one.cells[column], other.cells[column]];
      if (!("value" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
      // What was not measured stays last, whichever way the column runs.
      return (a.dataset.value === "") - (b.dataset.value === "") || sign * (a.dataset.value - b.dataset.value);
    });
    table.tBodies[0].append(...rows);
  }));
}

function makeFilter(form) {
  const rows = [...document.getElementById(form.dataset.table).tBodies[0].rows];
  const apply = () => {
    const { text, ...chosen } = Object.fromEntries(new FormData(form));
    for (const row of rows) {
      const matches = Object.entries(chosen).every(([key, value]) => !value || row.dataset[key] === value);
      row.hidden = !(matches && row.cells[0].textContent.toLowerCase().includes(text.trim().toLowerCase()));
    }
    form.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  };
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("pageshow", () => setTimeout(apply)); // going back restores the form's values
}

function makeViewer(viewer) {
  const wipe = viewer.querySelector(".wipe");
  wipe.addEventListener("input", (event) => wipe.style.setProperty("--at", `${event.target.value}%`));
  const buttons = [...viewer.querySelectorAll("button")];
  for (const button of buttons) {
    button.addEventListener("click", () => {
      buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
      for (const image of viewer.querySelectorAll("img")) {
        image.src = `${viewer.dataset.folder}/${button.dataset.pair}-${image.dataset.kind}.jpg`;
      }
      for (const label of viewer.querySelectorAll("[data-frame]")) label.textContent = button.dataset[label.dataset.frame];
    });
    const point = document.querySelector(`circle[data-pair="${button.dataset.pair}"]`);
    point?.classList.add("drawn");
    point?.addEventListener("click", () => {
      button.click();
      viewer.scrollIntoView({ behavior: "smooth", block: "center" });
    });
  }
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll("form.filters").forEach(makeFilter);
document.querySelectorAll(".viewer").forEach(makeViewer);
