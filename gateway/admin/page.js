// The filter keeps the rows that hold every word. The URL remembers it across a reload.
const filter = document.getElementById("filter");
if (filter) {
  const words = (row) => [...row.querySelectorAll("td")].map((cell) => cell.textContent).join(" ");
  const rows = [...document.querySelectorAll("tbody")].map((row) => [row, words(row).toLowerCase()]);
  const apply = () => {
    const wanted = filter.value.toLowerCase().split(/\s+/);
    for (const [row, text] of rows) row.hidden = !wanted.every((word) => text.includes(word));
  };
  filter.addEventListener("input", () => {
    history.replaceState(null, "", `#${new URLSearchParams({ filter: filter.value })}`);
    apply();
  });
  filter.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
  apply();
}
