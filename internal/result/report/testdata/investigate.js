// Uses a run's page as a reader would.
const settle = () => new Promise((resolve) => setTimeout(resolve, 50));
const timed = charts.filter((chart) => chart.spec.timed);
const ranges = () => new Set(timed.map(({ plot }) => `${plot.scales.x.min} ${plot.scales.x.max}`));
const [ttft, load] = timed;
const pointsBetween = (from, to) => ttft.plot.data[0].filter((x) => x >= from && x <= to).length;
const worst = () => Math.max(...ttft.plot.data[1].filter(Number.isFinite));
const mouse = (type, x, movementX = 0) => {
  const { left, top } = ttft.plot.over.getBoundingClientRect();
  ttft.plot.over.dispatchEvent(new MouseEvent(type, { clientX: left + x, clientY: top + 20, movementX, bubbles: true }));
};

const [whole] = ranges();
const [coarse, worstOfAll] = [ttft.plot.data[0], worst()];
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
check("the worst value at any zoom", worst() === worstOfAll);

document.querySelector("[data-zoom=all]").click();
await settle();
check("a way back", ranges().size === 1 && ranges().has(whole));

const link = document.querySelector(".ranking a");
link.click();
await settle();
const article = document.querySelector("article:target");
const sentAt = parseFloat(link.textContent);
check("a slow request opens", article?.offsetHeight > 0);
check("its moment", timeZoom.range?.[0] <= sentAt && sentAt <= timeZoom.range?.[1]);
check("its session's lane", charts.find((chart) => chart.shown).shown.some((lane) => lane.tree === Number(article?.dataset.tree)));

const entry = ttft.legend.querySelector("button.entry");
entry.focus();
document.activeElement.click();
check("a legend for the keyboard", !ttft.plot.series[1].show);
check("no colour twice", new Set(Array.from({ length: 64 }, (_, i) => colourOf(i))).size === 64);
check("room for the open request", document.documentElement.scrollWidth <= innerWidth);

const pool = charts.find((chart) => chart.stacked);
check("a pool that is stacked to its top", pool.plot.data.at(-1).some((y) => y === 100));
