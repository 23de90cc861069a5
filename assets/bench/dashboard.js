// `data` has one entry for each section of the page. A scheduler keeps its colour across them.
const schedulers = [...new Set(data.flatMap((load) => load.schedulers))];

function styleOf(scheduler) {
  const colour = palette[schedulers.indexOf(scheduler) % palette.length];
  return {label: scheduler, borderColor: colour, backgroundColor: colour};
}

// One line for each run, and one legend entry for each scheduler. A run that did not pass is dashed.
function runChart(canvas, runs, pointsOf, options) {
  const series = runs.map((run) => ({
    ...styleOf(run.scheduler),
    borderWidth: 1.5,
    borderDash: run.status === 'passed' ? [] : [5, 4],
    points: pointsOf(run),
  }));
  const chart = lineChart(canvas, series, options);
  const legend = chart.options.plugins.legend;
  legend.labels.filter = (item) => item.datasetIndex === runs.findIndex((run) => run.scheduler === item.text);
  legend.onClick = (event, item) => {
    runs.forEach((run, index) => run.scheduler === item.text && chart.setDatasetVisibility(index, item.hidden));
    chart.update();
  };
  chart.update();
  return chart;
}

// Draws the first choice, and again whenever another is picked.
function offer(select, choices, draw) {
  select.append(...choices.map((choice) => new Option(choice)));
  let chart;
  select.onchange = () => {
    chart?.destroy();
    chart = draw(select.value);
  };
  if (choices.length > 0) select.onchange();
}

function untilLastBind(run) {
  return run.bindsEachSecond.slice(0, run.bindsEachSecond.findLastIndex((count) => count > 0) + 1);
}

function cumulativeBinds(run) {
  let total = 0;
  return [[0, 0], ...untilLastBind(run).map((count, second) => [second + 1, total += count])];
}

function trendChart(canvas, load, name) {
  const series = load.schedulers.map((scheduler) => {
    const runs = load.history.filter((run) => run.scheduler === scheduler);
    return {
      ...styleOf(scheduler),
      runs,
      points: runs.map((run, index) => [index + 1, run.figures[name] ?? null]),
      pointRadius: runs.map((run) => (run.status === 'passed' ? 3 : 7)),
      pointStyle: runs.map((run) => (run.status === 'passed' ? 'circle' : 'crossRot')),
    };
  });
  const {unit} = load.figures.find((figure) => figure.name === name);
  const chart = lineChart(canvas, series, {xTitle: 'run, oldest first', yTitle: unit});
  Object.assign(chart.options.scales.x, {min: 1, offset: true});
  chart.options.scales.x.ticks.precision = 0;
  chart.options.plugins.tooltip.callbacks.afterLabel = ({datasetIndex, dataIndex}) => {
    const run = series[datasetIndex].runs[dataIndex];
    return `${run.time}, ${run.status}`;
  };
  chart.update();
  return chart;
}

document.querySelectorAll('section').forEach((section, index) => {
  const load = data[index];
  const part = (name) => section.querySelector(`.${name}`);
  const rates = (run) => untilLastBind(run).map((count, second) => [second + 0.5, count]);
  runChart(part('throughput'), load.latest, rates, {xTitle: 'seconds', yTitle: 'pods scheduled a second'});
  runChart(part('progress'), load.latest, cumulativeBinds, {xTitle: 'seconds', yTitle: 'pods'});

  const metrics = new Set(load.latest.flatMap((run) => run.latencies.map((latency) => latency.metric)));
  offer(part('metric'), [...metrics], (metric) => {
    // A curve stops short of 100% where work was unfinished.
    const curve = (run) =>
      run.latencies.find((latency) => latency.metric === metric)?.percentiles.map((ms, rank) => [ms, rank]) ?? [];
    return runChart(part('latency'), load.latest, curve, {xTitle: 'milliseconds', yTitle: '% within', yMax: 100});
  });
  offer(part('figure'), load.figures.map((figure) => figure.name), (name) => trendChart(part('trend'), load, name));
});
