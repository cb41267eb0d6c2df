// A chart of points that have an x of their own: distributions, drawn as steps, or dots.
class LineChart extends Frame {
  constructor(element, spec) {
    super(element, spec);
    const lines = spec.series;
    this.scattered = lines.some((line) => line.style === "dots" || line.style === "joined");
    this.build({
      ...valueAxis(spec.y), series: [{}, ...lines.map(seriesOptions)], points: !this.scattered, draw: (u) => this.drawLimit(u),
    }, this.data());
    this.showEntries(lines.map((line, i) => toggle(line.colour, line.name, (show) => this.plot.setSeries(i + 1, { show }))));
  }

  data() {
    return uPlot.join(this.spec.series.map(({ x, y }) => [x, y]));
  }

  shownLines() {
    return this.spec.series.filter((_, i) => this.plot.series[i + 1].show);
  }

  // stops has a row for each line, of its points in view.
  stops() {
    const u = this.plot;
    return this.shownLines().map((line) => line.x.flatMap((x, i) => {
      if (x < u.scales.x.min || x > u.scales.x.max) return [];
      return { left: u.valToPos(x, "x"), top: u.valToPos(line.y[i], "y"), x, y: line.y[i], name: line.name };
    }));
  }

  describe(u) {
    const { left, top } = u.cursor;
    const point = leastBy(this.stops().flat(), (stop) => Math.hypot(stop.left - left, this.scattered ? stop.top - top : 0));
    if (!point) return [];
    const x = `${this.spec.x.label}: ${exact.format(point.x)}`;
    if (this.scattered) return [point.name, x, `${this.spec.y.label}: ${exact.format(point.y)}`];
    const within = (line) => line.y[line.x.findLastIndex((at) => at <= point.x)] ?? 0;
    return [x, ...highest(this.shownLines().map((line) => ({ value: within(line), text: `${line.name}: ${share(within(line))}` })))];
  }
}

// What is not quite all does not round to it.
const share = (percent) => (percent < 100 && percent > 99.99 ? ">99.99" : exact.format(percent)) + "%";

function seriesOptions(line) {
  const colour = colourOf(line.colour);
  const points = { show: true, stroke: colour, fill: colour };
  if (line.style === "dots") return { paths: () => null, points: { ...points, size: line.x.length > 100 ? 4 : 7, width: 0, fill: pale(colour, 70) } };
  if (line.style === "joined") return { stroke: colour, width: 1.6, spanGaps: true, points: { ...points, size: 6 } };
  return { stroke: colour, width: 1.6, paths: uPlot.paths.stepped({ align: 1 }), points: { ...points, show: line.x.length <= 40, size: 4 } };
}
