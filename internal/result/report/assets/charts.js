// Draws a .chart from the JSON inside it. Labels are set as text, never as markup.
"use strict";

const palette = [
  "#2f78d6", "#e8871e", "#2f9e6e", "#9b62c9", "#1ba5b8", "#d1559a", "#96703a", "#86a31f",
  "#5a54e0", "#d4b000", "#0c7563", "#e86f62", "#79b1f0", "#a03a6b", "#63cf8b", "#c9a0e8",
];
// Beyond the palette, the golden angle keeps every hue apart from the others.
const colourOf = (index) => ({ "-1": "#8a94a3", "-2": "#d23f33" })[index] ?? palette[index] ?? `hsl(${(index * 137.508) % 360} 60% ${40 + (index % 3) * 11}%)`;
const pale = (colour, percent) => `color-mix(in srgb, ${colour} ${percent}%, transparent)`;
// These can be read on light and on dark paper, so no chart is drawn again when that changes.
const labelColour = "#788394";
const gridColour = "#8883";
const font = "12px " + getComputedStyle(document.body).fontFamily;
const canvasFont = () => font.replace("12", Math.round(11 * uPlot.pxRatio));
const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 7 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, notation: "compact" });
const tick = (v) => (v == null ? "" : (Math.abs(v) >= 1e4 ? compact : precise).format(v));

function create(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function swatch(colour) {
  const mark = create("i");
  mark.style.background = colourOf(colour);
  return mark;
}

function selector(label, names, onChange) {
  const select = create("select", { ariaLabel: label }, ...names.map((name) => new Option(name)));
  select.onchange = () => onChange(select.selectedIndex);
  return select;
}

// A Zoom is the range of x that some charts show. It is null for all of it.
class Zoom {
  range = null;
  listeners = [];

  set(range) {
    this.range = range;
    this.listeners.forEach((listener) => listener());
  }
}

// The charts over a run's time share this one.
const timeZoom = new Zoom();

// Ticks at 1, 2 and 5 of each decade, or at every digit or every decade where that fits better.
function logSplits(u, index, min, max) {
  // A narrow chart has room for fewer.
  const decades = Math.log10(max / min) * (index === 0 && u.width < 450 ? 2.5 : 1);
  const steps = decades > 3.5 ? [1] : decades > 1 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
  const splits = [];
  for (let power = Math.floor(Math.log10(min)); power <= Math.log10(max); power++) {
    splits.push(...steps.map((step) => step * 10 ** power));
  }
  return splits.filter((v) => v >= min && v <= max);
}

function axisOptions(spec, size) {
  return {
    label: spec.label, labelFont: font, labelSize: 20, font, size, stroke: labelColour,
    grid: { stroke: gridColour, width: 1 },
    ticks: { show: false },
    values: (u, splits) => splits.map(tick),
    ...(spec.log && { splits: logSplits, filter: (u, splits) => splits }),
  };
}

// A limit far above the data would flatten them.
const isNear = (limit, highest) => limit <= 4 * highest;

function wholeRange(spec, min, max) {
  if (min == null) return spec.log ? [1, 10] : [0, spec.max || 1];
  if (isNear(spec.limit, max)) max = Math.max(max, spec.limit * 1.05);
  if (spec.log) return [Math.min(min, spec.limit ?? min) / 1.3, max * 1.3];
  return [0, spec.max || max * 1.04 || 1];
}

function seriesOptions(spec) {
  const colour = colourOf(spec.colour);
  const dot = { show: true, stroke: colour, fill: colour };
  return {
    stroke: colour, width: 1.6,
    points: { ...dot, show: false, size: 4, filter: visiblePoints },
    ...{
      dots: { paths: () => null, points: { ...dot, size: spec.x.length > 100 ? 4 : 7, width: 0, fill: pale(colour, 70) } },
      dashed: { dash: [6, 4], width: 1.3 },
      stacked: { width: 0, fill: pale(colour, spec.x.length ? 75 : 25), points: { show: false } },
    }[spec.style],
  };
}

// Few points are all shown. Of many, only one between two gaps is, as it has no line.
function visiblePoints(u, index) {
  const [first, last] = u.series[0].idxs;
  const known = u.data[index].flatMap((y, i) => (y === undefined || i < first || i > last ? [] : [i]));
  const at = (k) => u.data[index][known[k]];
  return known.filter((_, k) => at(k) != null && (known.length <= 40 || (at(k - 1) == null && at(k + 1) == null)));
}

function drawBands(u, bands) {
  const { ctx, bbox } = u;
  const clamp = (x) => Math.min(Math.max(u.valToPos(x, "x", true), bbox.left), bbox.left + bbox.width);
  ctx.save();
  Object.assign(ctx, { font: canvasFont(), textAlign: "center", textBaseline: "bottom" });
  const named = [];
  for (const band of bands) {
    const [from, to] = [clamp(band.from), clamp(band.to)];
    if (to <= from) continue;
    ctx.fillStyle = band.outlined ? labelColour : band.name === "outage" ? "#d23f3322" : "#8a94a326";
    if (!band.outlined || band.from >= u.scales.x.min) ctx.fillRect(from, bbox.top, band.outlined ? uPlot.pxRatio : to - from, bbox.height);
    // A name is left out where it would run into an earlier one.
    const [middle, half] = [(from + to) / 2, ctx.measureText(band.name).width / 2 + 2];
    if (named.some((other) => Math.abs(other.middle - middle) < other.half + half)) continue;
    named.push({ middle, half });
    ctx.fillStyle = labelColour;
    ctx.fillText(band.name, middle, bbox.top - 2);
  }
  ctx.restore();
}

const limitInView = (u, scale, limit) => limit >= u.scales[scale].min && limit <= u.scales[scale].max;

function drawLimit(u, scale, limit) {
  if (!limitInView(u, scale, limit)) return;
  const { ctx, bbox: { left, top, width, height } } = u;
  const at = u.valToPos(limit, scale, true);
  ctx.save();
  Object.assign(ctx, { strokeStyle: colourOf(-2), lineWidth: 1.5 * uPlot.pxRatio });
  ctx.setLineDash([6, 4].map((length) => length * uPlot.pxRatio));
  ctx.beginPath();
  ctx.moveTo(...(scale === "y" ? [left, at] : [at, top]));
  ctx.lineTo(...(scale === "y" ? [left + width, at] : [at, top + height]));
  ctx.stroke();
  ctx.restore();
}

// A Frame is what every chart has: a plot that zooms, a readout over it and a legend below.
class Frame {
  height = 236;

  constructor(element, spec) {
    Object.assign(this, { element, spec, zoom: spec.timed ? timeZoom : new Zoom() });
    this.holder = create("div", { role: "img", ariaLabel: element.parentElement.querySelector("figcaption")?.textContent });
    this.readout = create("div", { className: "readout" });
    this.entries = create("span", { className: "legend" });
    const reset = create("button", { className: "reset", textContent: "Reset zoom", onclick: () => this.zoom.set(null) });
    this.legend = create("div", { className: "legend" }, this.entries, ...(spec.timed ? [] : [reset]));
    element.append(this.holder, this.legend);
    const showReset = () => (reset.style.display = this.zoom.range ? "" : "none");
    showReset();
    this.zoom.listeners.push(showReset, () => this.update());
    let width = element.clientWidth;
    new ResizeObserver(() => width === element.clientWidth || this.resize((width = element.clientWidth))).observe(element);
  }

  resize(width, height = this.height) {
    if (this.plot.width !== width || this.plot.height !== height) this.plot.setSize({ width, height });
  }

  // build replaces the plot. Its own options add to those that all share.
  build({ y, yAxis, series, bands, points, draw }, data) {
    const { spec, zoom } = this;
    this.plot?.destroy();
    this.plot = new uPlot({
      width: this.element.clientWidth, height: this.height, padding: [18, 16, 0, 0], series, bands,
      scales: { x: { time: false, distr: spec.x.log ? 3 : 1, range: (u, min, max) => zoom.range ?? wholeRange(spec.x, min, max) }, y },
      axes: [axisOptions(spec.x, 26), yAxis],
      legend: { show: false },
      cursor: {
        y: false, points: { show: points ? undefined : false }, drag: { setScale: false }, bind: { dblclick: () => () => zoom.set(null) },
        ...(spec.timed && { sync: { key: "time", filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } } }),
      },
      hooks: {
        drawClear: [(u) => drawBands(u, spec.bands ?? [])],
        draw: [draw],
        setCursor: [(u) => this.read(u)],
        setSelect: [(u) => {
          const { left, width } = u.select;
          if (width < 4) return;
          u.setSelect({ left: 0, width: 0 }, false);
          zoom.set([u.posToVal(left, "x"), u.posToVal(left + width, "x")]);
        }],
      },
    }, data, this.holder);
    this.plot.over.append(this.readout);
  }

  read(u) {
    const { left } = u.cursor;
    this.readout.textContent = left >= 0 ? this.describe(u) : "";
    Object.assign(this.readout.style, left > u.over.clientWidth / 2 ? { left: 0, right: "auto" } : { left: "auto", right: 0 });
  }
}

class LineChart extends Frame {
  constructor(element, spec) {
    super(element, spec);
    if (spec.choices) {
      this.choice = selector("Worker", spec.choices.map((choice) => choice.name), (i) => this.show(spec.choices[i].series));
      this.legend.prepend(this.choice);
    }
    this.show(spec.choices?.[0].series ?? spec.series);
  }

  // focus turns to a worker, if this chart has one at a time.
  focus({ worker }) {
    const i = this.spec.choices?.findIndex((choice) => choice.worker === worker) ?? -1;
    if (i < 0) return;
    this.choice.selectedIndex = i;
    this.show(this.spec.choices[i].series);
  }

  show(lines) {
    const { spec } = this;
    this.lines = lines;
    this.stacked = lines[0].style === "stacked";
    this.scattered = lines.some((line) => line.style === "dots");
    this.build({
      y: { distr: spec.y.log ? 3 : 1, range: (u, min, max) => wholeRange({ ...spec.y, max: spec.y.max * 1.03 }, min, max) },
      yAxis: axisOptions(spec.y, 48),
      series: [{}, ...lines.map(seriesOptions)],
      bands: this.stacked ? lines.slice(1).map((_, i) => ({ series: [i + 2, i + 1] })) : [],
      points: !this.scattered && !this.stacked,
      draw: (u) => ["x", "y"].forEach((scale) => drawLimit(u, scale, spec[scale].limit)),
    }, this.data());
    this.entries.replaceChildren(...lines.map((line, i) => this.entry(line, i + 1)));
    const scale = spec.x.limit ? "x" : "y";
    const { limit, max } = spec[scale];
    if (!limit) return;
    const name = max ? `target of ${exact.format(limit)}%` : `SLO of ${exact.format(limit)} ms`;
    const highest = Math.max(...lines.flatMap((line) => line[scale]));
    this.entries.append(create("span", { className: "entry" }, swatch(-2), max || isNear(limit, highest) ? name : name + ", off the chart"));
  }

  entry(line, index) {
    if (this.stacked) return create("span", { className: "entry" }, swatch(line.colour), line.name);
    const button = create("button", { className: "entry", ariaPressed: "true" }, swatch(line.colour), line.name);
    button.onclick = () => {
      const show = !this.plot.series[index].show;
      button.ariaPressed = String(show);
      this.plot.setSeries(index, { show });
    };
    return button;
  }

  // data has the finest points that the zoom calls for.
  data() {
    const [from, to] = this.zoom.range ?? [];
    const level = this.spec.timed && this.zoom.range ? Math.ceil(Math.log(this.spec.x.max / (to - from)) / Math.log(4) - 0.01) : 0;
    const pointsOf = (line) => [line, ...(line.finer ?? [])].slice(0, level + 1).at(-1);
    const xs = pointsOf(this.lines[0]).x;
    // A layer without points reaches the top.
    const tableOf = (line) => (line.x.length ? [pointsOf(line).x, pointsOf(line).y] : [xs, xs.map(() => this.spec.y.max)]);
    return uPlot.join(this.lines.map(tableOf));
  }

  update() {
    this.plot.setData(this.data());
  }

  describe(u) {
    const { idx } = u.cursor;
    if (idx == null || this.scattered) return "";
    const valueOf = (i) => nearest(u.data[i + 1], idx) - (this.stacked && i > 0 ? nearest(u.data[i], idx) : 0);
    const values = this.lines.map((line, i) => ({ name: line.name, value: valueOf(i) })).filter(({ value }, i) => u.series[i + 1].show && !isNaN(value));
    // Of many workers, the highest are the ones to name.
    if (values.length > 6) values.sort((a, b) => b.value - a.value).splice(6);
    return [`${this.spec.x.label}: ${precise.format(+u.data[0][idx].toPrecision(5))}`, ...values.map(({ name, value }) => `${name}: ${exact.format(value)}`)].join("\n");
  }
}

// nearest returns the value closest to an index, which may be that of another line's x.
function nearest(values, index) {
  for (let step = 0; step < values.length; step++) {
    const found = [values[index - step], values[index + step]].find((value) => value !== undefined);
    if (found !== undefined) return found ?? NaN;
  }
  return NaN;
}
