// inspect checks the page that it is added to, runs a test's own script, and tells the page around it.
function inspect(index, onPaper, script) {
  const faults = [];
  const check = (what, holds) => holds || faults.push(what);
  const all = (selector) => [...document.querySelectorAll(selector)];
  // Only data have colour: axes, grids and bands are grey.
  const hasData = (canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let coloured = 0;
    for (let i = 0; i < data.length && coloured <= 4; i += 4) {
      const rgb = data.subarray(i, i + 3);
      coloured += data[i + 3] > 100 && Math.max(...rgb) - Math.min(...rgb) > 80;
    }
    return coloured > 4;
  };
  const fits = (element) => element.scrollWidth <= element.clientWidth + 1;
  const labelsAreApart = (u) => {
    const { _splits: splits, _values: labels } = u.axes[0];
    const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font });
    const ends = splits.flatMap((at, i) => [-1, 1].map((side) => u.valToPos(at, "x") + side * (pen.measureText(labels[i]).width / 2 + 1)));
    return ends.every((end, i) => i === 0 || end >= ends[i - 1]);
  };

  addEventListener("load", () => setTimeout(async () => {
    if (onPaper) dispatchEvent(new Event("beforeprint"));
    await new Promise((resolve) => setTimeout(resolve, 50));
    const seen = {
      index, faults, charts: all(".chart").length, text: document.body.innerText, tone: all(".verdict")[0].classList[1],
      firstScreen: all("body > *").filter((part) => part.offsetHeight && part.getBoundingClientRect().bottom <= innerHeight).map((part) => part.innerText).join("\n"),
      dark: parseInt(getComputedStyle(document.body).color.slice(4)) > 150,
    };
    // Sessions that are all of one kind may be grey.
    const mayBeGrey = (chart) => chart.shown?.length && chart.entries.children.length === 1;
    charts.forEach((chart, i) => check(`data in chart ${i}`, mayBeGrey(chart) || hasData(chart.plot.ctx.canvas)));
    check("only its own markup", all("img, #planted").length === 0);
    // A script may leave the page zoomed, or with a request open.
    for (const step of [script, () => {}]) {
      check("room for the page", fits(document.documentElement));
      if (onPaper) all("figure, .scroll, article > div").forEach((part) => check(`room for ${part.innerText.slice(0, 40)}`, fits(part)));
      charts.forEach((chart, i) => check(`room for the labels of chart ${i}`, labelsAreApart(chart.plot)));
      await step(check);
    }
    parent.postMessage(seen, "*");
  }));
}
