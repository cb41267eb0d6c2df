// Uses a run's page as a reader would.
const settle = () => new Promise((resolve) => setTimeout(resolve, 50));
const timed = charts.filter((chart) => chart.spec.timed);
const ranges = () => new Set(timed.map(({ plot }) => `${plot.scales.x.min} ${plot.scales.x.max}`));
const [ttft, load] = timed;
const pointsBetween = (from, to) => ttft.buckets.filter((bucket) => bucket.from >= from && bucket.to <= to).length;
const worst = () => Math.max(...ttft.buckets.map(({ values }) => values[0].value));
const mouse = (type, x, movementX = 0) => {
  const { left, top } = ttft.plot.over.getBoundingClientRect();
  ttft.plot.over.dispatchEvent(new MouseEvent(type, { clientX: left + x, clientY: top + 20, movementX, bubbles: true }));
};

const [whole] = ranges();
const [coarse, worstOfAll] = [ttft.buckets.map(({ from }) => from), worst()];
const legend = () => JSON.stringify([...ttft.legend.querySelectorAll(".entry")].map((entry) => entry.offsetLeft));
const legendAtRest = legend();
mouse("mouseenter", 100);
mouse("mousemove", 100, 1);
check("one cursor", load.readout.textContent.includes("live sessions"));
check("a legend that stays", legend() === legendAtRest);
mouse("mousedown", 100);
mouse("mousemove", 160, 60);
mouse("mouseup", 160);
await settle();
const [from, to] = timeZoom.range ?? [];
check("one zoom", ranges().size === 1 && !ranges().has(whole));
check("detail on zoom", pointsBetween(from, to) > 2 * coarse.filter((x) => x >= from && x <= to).length);
check("whole buckets in view", timed.every(({ buckets }) => !buckets || (buckets[0].from === from && buckets.at(-1).to === to)));
check("the worst value at any zoom", worst() === worstOfAll);

document.querySelector("[data-zoom=all]").click();
await settle();
check("a way back", ranges().size === 1 && ranges().has(whole));

const link = document.querySelector(".ranking a");
link.click();
await settle();
const article = document.querySelector("article:target");
const sentAt = link.textContent.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
check("a slow request opens", article?.offsetHeight > 0);
check("its moment", timeZoom.range?.[0] <= sentAt && sentAt <= timeZoom.range?.[1]);
check("its session's lane", charts.find((chart) => chart.shown).shown.some((lane) => lane.tree === Number(article?.dataset.tree)));

const entry = ttft.legend.querySelector("button.entry");
entry.focus();
document.activeElement.click();
check("a legend for the keyboard", ttft.buckets[0].values.every(({ line }) => line.name !== "worst"));
check("no colour twice", new Set(Array.from({ length: 64 }, (_, i) => colourOf(i))).size === 64);

const press = (element, key) => element.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true }));
const links = [...document.querySelectorAll(".ranking a")];
check("one stop for Tab in the ranking", links.length > 20 && links.filter(({ tabIndex }) => tabIndex === 0).length === 1);
press(links[0], "ArrowDown");
check("arrows in the ranking", document.activeElement === links[1]);
timeZoom.set(null);
for (const [i, chart] of charts.entries()) {
  chart.holder.focus();
  const readouts = ["End", "ArrowLeft"].map((key) => press(chart.holder, key) || chart.readout.textContent);
  check(`chart ${i} by keyboard: ${readouts}`, readouts.every((text) => /\d/.test(text)) && readouts[0] !== readouts[1]);
  press(chart.holder, "+");
  check(`a zoom of chart ${i} by keyboard`, chart.zoom.range && chart.readout.textContent);
  chart.zoom.set(null);
}

const pool = charts.find((chart) => chart.stacked);
check("a pool that is stacked to its top", pool.buckets.every(({ values }) => Math.abs(values.reduce((sum, { value }) => sum + value, -100)) < 0.02));
