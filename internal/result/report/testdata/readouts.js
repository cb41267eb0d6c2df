// Reads the charts of a gappy run by keyboard, at several zooms, and holds every readout against truth.
const chartNamed = (name) => charts.find((chart) => chart.holder.ariaLabel.startsWith(name));
const [ttft, rate, pool, load] = ["TTFT by time", "Requests by time", "KV pool held", "Load"].map(chartNamed);
const seconds = (time) => time.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
const numbers = (text) => [...text.slice(text.indexOf(": ")).matchAll(/\d[\d,.]*/g)].map(([digits]) => Number(digits.replaceAll(",", "")));

// readAll returns what the arrow keys show: a span, and the numbers of each line by its name.
function readAll(chart) {
  const readouts = [];
  for (let key = "Home"; chart.press(key) && chart.readout.textContent !== readouts.at(-1)?.text; key = "ArrowRight") {
    const text = chart.readout.textContent;
    const [head, ...lines] = text.split("\n");
    const [from, to] = head.split(",")[0].split(" to ").map(seconds);
    readouts.push({ text, from, to, ...Object.fromEntries(lines.map((line) => [line.split(":")[0], numbers(line)])) });
  }
  return readouts;
}

const close = (shown, value) => Math.abs(shown - value) <= value / 1000;
const within = (rows, { from, to }) => rows.filter(({ At }) => At >= from && At < to).map(({ Value }) => Value);
const isMeanAndPeak = (shown, values) => (values.length ? close(shown[0], values.reduce((a, b) => a + b) / values.length) && close(shown.at(-1), Math.max(...values)) : !shown?.length);
const holds = new Map([
  [ttft, (r, ttfts = within(truth.TTFTs, r)) => r.text.includes(`, ${ttfts.length} succeeded`) && (ttfts.length ? close(r.worst[0], Math.max(...ttfts)) : !r.worst)],
  [rate, (r) => close(r.sent[0], within(truth.Sent, r).length / (r.to - r.from))],
  [pool, (r) => isMeanAndPeak(r["engine 0"], within(truth.Held, r))],
  [load, (r) => isMeanAndPeak(r["requests in flight"], within(truth.InFlight, r))],
]);

// hasLine reports whether anything but the grid and a band is drawn between two times.
function hasLine({ plot }, from, to) {
  const [left, right] = [from, to].map((at) => plot.valToPos(at, "x", true));
  // Chromium complains of a canvas that is read twice.
  const copy = new OffscreenCanvas(plot.ctx.canvas.width, plot.ctx.canvas.height).getContext("2d");
  copy.drawImage(plot.ctx.canvas, 0, 0);
  const { data } = copy.getImageData(left + 2, plot.bbox.top, right - left - 4, plot.bbox.height);
  return data.some((value, i) => i % 4 === 3 && value > 200);
}

const { Outage: outage, Idle: idle } = truth;
for (const asked of [null, [600, 1900], [outage - 50, outage + 40], [outage - 3.3, outage + 9.1], [idle + 0.5, idle + 9.5], [idle - 4, idle + 14]]) {
  timeZoom.set(asked);
  const view = document.getElementById("range").textContent.split(" to ").map(seconds);
  check(`${view} holds ${asked}`, !asked || (view[0] <= asked[0] && view[1] >= asked[1]));
  for (const [chart, isTrue] of holds) {
    const readouts = readAll(chart);
    const name = `${chart.holder.ariaLabel} in ${view}`;
    check(`${name}: spans that fill the view`, readouts.every(({ from }, i) => from === (readouts[i - 1]?.to ?? view[0])) && readouts.at(-1).to === view[1]);
    const wrong = readouts.find((readout) => !isTrue(readout));
    check(`${name}: a true readout, not ${wrong?.text}`, !wrong);
  }
}
check("a view as close as was asked", timeZoom.range[1] - timeZoom.range[0] <= 22);
check("no line through idle time", !hasLine(ttft, idle + 1, idle + 10) && hasLine(ttft, idle - 4, idle));
timeZoom.set([outage - 20, outage + 20]);
check("no line through an outage", [ttft, pool].every((chart) => !hasLine(chart, outage + 1, outage + 5) && hasLine(chart, outage - 8, outage - 2)));
