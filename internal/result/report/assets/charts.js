// What all charts share. Each is drawn from the JSON inside its .chart. Labels are set as text, never as markup.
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

// clock spells seconds from the start of a run, with the decimals that steps of some length need.
function clock(seconds, step, axis) {
  const decimals = [0, 1, 2].find((digits) => Math.round(step * 1000) % 10 ** (3 - digits) === 0) ?? 3;
  if (axis.origin) return timeOfDay(seconds, step, axis, decimals);
  const rounded = +Math.max(seconds, 0).toFixed(decimals);
  const minutes = Math.floor(rounded / 60);
  const rest = (100 + rounded - 60 * minutes).toFixed(decimals).slice(1);
  return axis.max < 3600 ? `${minutes}:${rest}` : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

// timeOfDay spells that in UTC, with the day unless there is only one.
function timeOfDay(seconds, step, axis, decimals) {
  const utc = (at) => new Date(Math.round(1000 * (axis.origin + at)));
  const day = (at) => utc(at).toUTCString().slice(5, 11).replace(/^0/, "");
  const time = utc(seconds).toISOString().slice(11, step % 60 ? 19 + decimals + Math.sign(decimals) : 16);
  if (step % 86400 === 0 && time === "00:00") return day(seconds);
  return axis.max < 86400 && day(0) === day(axis.max) ? time : `${day(seconds)} ${time}`;
}

// roundTimes returns ticks at round times of day.
function roundTimes(origin, min, max, step) {
  const first = Math.ceil((origin + min) / step);
  return Array.from({ length: Math.floor((origin + max) / step) - first + 1 }, (_, i) => (first + i) * step - origin);
}

function leastBy(items, measure) {
  const measures = items.map(measure);
  return items[measures.reduce((least, value, i) => (value < measures[least] ? i : least), 0)];
}

// highest returns the texts of a readout's values: of many, those of the highest.
function highest(values) {
  if (values.length <= 7) return values.map(({ text }) => text);
  return [...values.toSorted((a, b) => b.value - a.value).slice(0, 6).map(({ text }) => text), `and ${values.length - 6} more`];
}

function create(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Without a colour, a swatch is the mark of a peak.
function swatch(colour) {
  const mark = create("i", { className: colour == null ? "peak" : "" });
  if (colour != null) mark.style.background = colourOf(colour);
  return mark;
}

const entry = (colour, name) => create("span", { className: "entry" }, swatch(colour), name);

function toggle(colour, name, onChange) {
  const button = create("button", { className: "entry", ariaPressed: "true" }, swatch(colour), name);
  button.onclick = () => {
    button.ariaPressed = String(button.ariaPressed !== "true");
    onChange(button.ariaPressed === "true");
  };
  return button;
}

function selector(label, names, onChange) {
  const select = create("select", { ariaLabel: label }, ...names.map((name) => new Option(name)));
  select.onchange = () => onChange(select.selectedIndex);
  return select;
}

// A Zoom is the range of x that some charts show. It is null for all of it.
class Zoom {
  range = null;
  // asked is the range before it was widened to whole buckets.
  asked = null;
  stepCharts = [];
  listeners = [];

  // follow makes this a zoom over a chart's time, from 0 to max.
  follow(chart) {
    this.stepCharts.push(chart);
    this.max = chart.spec.x.max;
  }

  set(asked) {
    this.range = this.asked = asked;
    if (asked && this.max) {
      // The edges of the chart with the least detail are edges of the others too.
      const coarsest = (range) => leastBy(this.stepCharts.map((chart) => chart.levelFor(range)), ({ width }) => -width);
      const length = Math.max(asked[1] - asked[0], coarsest([0, 1e-6]).width);
      const from = Math.min(Math.max((asked[0] + asked[1] - length) / 2, 0), this.max - length);
      this.asked = length >= this.max ? null : [from, from + length];
      // So no value in view is of a time outside it.
      const { edges } = coarsest(this.asked);
      this.range = this.asked && [edges.findLast((edge) => edge <= from + 1e-6), edges.find((edge) => edge >= from + length - 1e-6) ?? edges.at(-1)];
    }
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
    ...(spec.clock && {
      incrs: [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, ...[1, 2, 3, 6, 12, 24, 72, 168, 720, 8760].map((hours) => 3600 * hours)],
      // Room for the longest label that this range may have.
      space: (u, index, min, max) => 16 + 7.5 * clock(max, max - min < 1 ? 0.001 : max - min < 15 ? 0.1 : 1, spec).length,
      values: (u, splits, index, space, step) => splits.map((at) => clock(at, step, spec)),
    }),
    ...(spec.origin && { splits: (u, index, min, max, step) => roundTimes(spec.origin, min, max, step) }),
  };
}

// valueAxis returns the options for a y axis with a figure on it.
function valueAxis(spec) {
  return {
    y: { distr: spec.log ? 3 : 1, range: (u, min, max) => wholeRange({ ...spec, max: spec.max * 1.03 }, min, max) },
    yAxis: axisOptions(spec, 48),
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

const [redBand, amberBand] = ["#d23f3322", "#e0a03022"];
const bandColours = { outage: redBand, killed: redBand, drained: amberBand, "rolling restart": amberBand, "worst hour": amberBand };

function drawBands(u, bands) {
  const { ctx, bbox } = u;
  const clamp = (x) => Math.min(Math.max(u.valToPos(x, "x", true), bbox.left), bbox.left + bbox.width);
  ctx.save();
  Object.assign(ctx, { font: canvasFont(), textAlign: "center", textBaseline: "bottom" });
  const named = [];
  for (const band of bands) {
    const [from, to] = [clamp(band.from), clamp(band.to)];
    if (to <= from) continue;
    ctx.fillStyle = band.outlined ? labelColour : bandColours[band.name] ?? "#8a94a326";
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

function drawDashes(u, scale, limit) {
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
// Each kind adds data(), describe(u) for the lines of the readout, and stops(): rows of
// the places, from left to right, that the arrow keys visit.
class Frame {
  height = 236;
  row = 0;

  constructor(element, spec) {
    Object.assign(this, { element, spec, zoom: spec.timed ? timeZoom : new Zoom() });
    this.holder = create("div", {
      role: "group", tabIndex: 0, ariaLabel: element.parentElement.querySelector("figcaption")?.textContent,
      ariaDescription: "The arrow keys read this chart, and + and - zoom it.",
      onkeydown: (event) => event.ctrlKey || event.metaKey || event.altKey || !this.press(event.key) || event.preventDefault(),
      onfocus: () => this.holder.matches(":focus-visible") && this.press("Home"),
      onblur: () => this.point({ left: -10, top: -10 }, "off"),
    });
    this.readout = create("div", { className: "readout" });
    this.target = entry(-2, "");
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

  // build makes the plot. Its own options add to those that all share.
  build({ y, yAxis, series, points, draw }, data) {
    const { spec, zoom } = this;
    this.plot = new uPlot({
      width: this.element.clientWidth, height: this.height, padding: [18, spec.x.origin ? 44 : spec.x.clock ? 28 : 16, 0, 0], series,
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

  update() {
    this.plot.batch(() => this.plot.setData(this.data()));
  }

  focus() {}

  // showEntries fills the legend, which ends with the target if the chart has one.
  showEntries(entries) {
    this.entries.replaceChildren(...entries, ...(this.spec.x.limit || this.spec.y.limit ? [this.target] : []));
  }

  drawLimit(u) {
    const scale = this.spec.x.limit ? "x" : "y";
    const { limit, max } = this.spec[scale];
    if (!limit) return;
    const inView = limit >= u.scales[scale].min && limit <= u.scales[scale].max;
    this.target.lastChild.data = (max ? `target of ${exact.format(limit)}%` : `SLO of ${exact.format(limit)} ms`) + (inView ? "" : ", off the chart");
    if (inView) drawDashes(u, scale, limit);
  }

  read(u) {
    const { left } = u.cursor;
    this.readout.textContent = left >= 0 ? this.describe(u).join("\n") : "";
    Object.assign(this.readout.style, left > u.over.clientWidth / 2 ? { left: 0, right: "auto" } : { left: "auto", right: 0 });
  }

  // point puts the cursor somewhere. A screen reader follows only the chart that the keys are in.
  point({ left, top }, ariaLive = "polite") {
    this.readout.ariaLive = ariaLive;
    this.plot.setCursor({ left, top }, true, true);
  }

  // press moves the cursor among the stops, or zooms around it. It returns whether the key does either.
  press(key) {
    const u = this.plot;
    const along = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[key];
    const across = { ArrowUp: -1, ArrowDown: 1 }[key];
    const scale = { "+": 0.5, "=": 0.5, "-": 2 }[key];
    if (!along && !scale && !(across && this.stops().length > 1)) return false;
    const x = u.posToVal(Math.max(u.cursor.left, 0), "x");
    if (scale) {
      const [from, to] = this.zoom.asked ?? [u.scales.x.min, u.scales.x.max];
      const toward = (end) => (this.spec.x.log ? x * (end / x) ** scale : x + scale * (end - x));
      // Only time has ends to stop at.
      this.zoom.set(scale < 1 || this.zoom.max ? [toward(from), toward(to)] : null);
    }
    const rows = this.stops().filter((stops) => stops.length);
    if (!rows.length) return true;
    const within = (index, items) => Math.min(Math.max(index, 0), items.length - 1);
    this.row = within(this.row + (across ?? 0), rows);
    const stops = rows[this.row];
    // Several stops may be at one x.
    const stayed = along && stops[this.stop]?.left === u.cursor.left;
    const from = stayed ? this.stop : stops.indexOf(leastBy(stops, ({ left }) => Math.abs(left - u.valToPos(x, "x"))));
    this.stop = within(from + (along ?? 0), stops);
    this.point(stops[this.stop]);
    return true;
  }
}
