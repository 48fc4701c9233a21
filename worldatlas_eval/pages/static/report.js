"use strict";

function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  const sort = (column, order) => {
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", order);
    const sign = order === "ascending" ? 1 : -1;
    const rows = [...table.tBodies[0].rows].sort((one, other) => {
      const [a, b] = [one.cells[column], other.cells[column]];
      if (!("value" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
      // What was not measured stays last, whichever way the column runs.
      return (a.dataset.value === "") - (b.dataset.value === "") || sign * (a.dataset.value - b.dataset.value);
    });
    table.tBodies[0].append(...rows);
  };
  headings.forEach((heading, column) => heading.querySelector("button")?.addEventListener("click", () => {
    const order = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")] ?? heading.dataset.first;
    sort(column, order);
    history.replaceState({ ...history.state, [table.id]: [column, order] }, ""); // so that Back finds it again
  }));
  const [column, order] = history.state?.[table.id] ?? [];
  if (headings[column]) sort(column, order);
}

// Going back restores the values of inputs, and tells no listener.
function onInput(element, apply) {
  element.addEventListener("input", apply);
  addEventListener("pageshow", () => setTimeout(apply));
}

function makeFilter(form) {
  const table = document.getElementById(form.dataset.table);
  const rows = [...table.tBodies[0].rows];
  const noMatch = document.getElementById("no-match");
  const apply = () => {
    const { text, ...chosen } = Object.fromEntries(new FormData(form));
    for (const row of rows) {
      const matches = Object.entries(chosen).every(([key, value]) => !value || row.dataset[key] === value);
      row.hidden = !(matches && row.cells[0].textContent.toLowerCase().includes(text.trim().toLowerCase()));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    form.querySelector("output").value = `${shown} of ${rows.length}`;
    table.hidden = !shown;
    noMatch.hidden = Boolean(shown);
  };
  onInput(form, apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  noMatch.querySelector("button").addEventListener("click", () => {
    form.reset();
    apply();
  });
}

function makeViewer(viewer) {
  const wipe = viewer.querySelector(".wipe");
  onInput(wipe, () => wipe.style.setProperty("--at", `${wipe.querySelector("input").value}%`));
  const buttons = [...viewer.querySelectorAll("button")];
  const open = (pair) => {
    viewer.querySelector(`button[data-pair="${Number(pair)}"]`)?.click();
    document.getElementById("pairs").scrollIntoView();
  };
  for (const button of buttons) {
    button.addEventListener("click", () => {
      buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
      for (const image of viewer.querySelectorAll("img")) {
        image.src = `${viewer.dataset.folder}/${button.dataset.pair}-${image.dataset.kind}.jpg`;
      }
      for (const label of viewer.querySelectorAll("[data-frame]")) label.textContent = button.dataset[label.dataset.frame];
    });
  }
  document.querySelectorAll("circle[data-pair]").forEach((dot) => dot.addEventListener("click", () => open(dot.dataset.pair)));
  if (location.hash.startsWith("#pair-")) addEventListener("load", () => open(location.hash.slice("#pair-".length)));
}

function makeFilm(video) {
  const timeline = video.closest(".film").querySelector("svg");
  const dots = [...timeline.querySelectorAll("[data-shot]")];
  const mark = () => {
    const shot = Math.min(Math.floor(video.currentTime * video.dataset.rate), dots.length - 1);
    dots.forEach((dot, number) => dot.classList.toggle("now", number === shot));
  };
  timeline.classList.add("seeks");
  timeline.addEventListener("click", (event) => {
    const distances = dots.map((dot) => dot.getBoundingClientRect()).map((box) => Math.abs(box.x + box.width / 2 - event.clientX));
    video.pause();
    video.currentTime = (distances.indexOf(Math.min(...distances)) + 0.5) / video.dataset.rate;
    mark();
  });
  video.addEventListener("timeupdate", mark);
  mark();
  if (!matchMedia("(prefers-reduced-motion)").matches) video.autoplay = true;
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll("form.filters").forEach(makeFilter);
document.querySelectorAll(".viewer").forEach(makeViewer);
document.querySelectorAll(".film video").forEach(makeFilm);
