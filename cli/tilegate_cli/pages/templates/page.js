document.addEventListener("click", (event) => {
  const frame = event.target.closest("button.frame");
  frame?.setAttribute("aria-pressed", frame.getAttribute("aria-pressed") === "false");
});

const filters = document.getElementById("filters");
if (filters) {
  const entries = [...document.querySelectorAll("[data-action]")];
  const apply = () => {
    const chosen = new FormData(filters);
    const actions = chosen.getAll("action");
    const category = chosen.get("category");
    const text = chosen.get("path").toLowerCase();
    for (const entry of entries) {
      entry.hidden = !(
        actions.includes(entry.dataset.action) &&
        (!category || entry.dataset.category === category) &&
        Number(entry.dataset.risk ?? 0) >= Number(chosen.get("risk")) &&
        entry.querySelector(".path").textContent.toLowerCase().includes(text)
      );
    }
    filters.elements.shown.value = `${entries.filter((entry) => !entry.hidden).length} shown`;
  };
  filters.addEventListener("input", apply);
  filters.addEventListener("submit", (event) => event.preventDefault());
  apply();
}
