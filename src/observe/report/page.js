"use strict";
const table = document.querySelector("table");
const rows = [...table.tBodies[0].rows];
const nameOf = (row) => row.querySelector(".name").textContent;

const filter = document.getElementById("filter");
filter.hidden = false;
filter.addEventListener("input", () => {
  const wanted = filter.value.trim().toLowerCase();
  for (const row of rows) row.hidden = !nameOf(row).toLowerCase().includes(wanted);
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("matches").value = wanted && `${shown} of ${rows.length}`;
});

table.tHead.addEventListener("click", ({ target }) => {
  const heading = target.closest("button")?.parentElement;
  if (!heading) return;
  const byName = heading.classList.contains("name");
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : byName;
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

  const names = new Intl.Collator("en", { numeric: true });
  const key = (row) => row.cells[heading.cellIndex].dataset.key;
  const compare = (a, b) => (byName ? names.compare(nameOf(a), nameOf(b)) : key(a) - key(b));
  table.tBodies[0].replaceChildren(...[...rows].sort((a, b) => (ascending ? compare(a, b) : compare(b, a))));
});

const tip = document.getElementById("tip");
const times = table.dataset.times.split("|");
table.addEventListener("pointerleave", () => (tip.hidden = true));
table.addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const map = target.closest("svg");
  tip.hidden = !map;
  if (!map) return;
  const { left, width } = map.getBoundingClientRect();
  const column = Math.min(times.length - 1, Math.max(0, Math.floor(((clientX - left) / width) * times.length)));
  const amount = map.dataset.cells.split("|")[column];
  const load = amount ? `${table.dataset.measure}: ${amount}` : "idle";
  tip.textContent = times[column] ? `${nameOf(map.closest("tr"))}\n${load}\n${times[column]}` : "A pause, not to scale";
  tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - 360))}px`;
  tip.style.top = `${clientY + 100 > innerHeight ? clientY - tip.offsetHeight - 12 : clientY + 16}px`;
});
