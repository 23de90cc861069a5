const [timeUnit, secondsPerUnit] =
  [['days', 86400], ['hours', 3600], ['minutes', 60]].find(([, size]) => data.seconds >= 3 * size) ?? ['seconds', 1];

// The last state is drawn on for a little, so that what happened at the very end can be seen.
const chartEnd = data.seconds > 0 ? data.seconds * 1.04 / secondsPerUnit : 1;

function timeChart(canvas, series, yTitle) {
  const scaled = series.filter(({points}) => points).map(({points, ...rest}) => ({
    points: [...points.map(([at, value]) => [at / secondsPerUnit, value]), [chartEnd, points.at(-1)[1]]],
    ...rest,
  }));
  const chart = lineChart(canvas, scaled, {xTitle: timeUnit, yTitle, xMax: chartEnd, stepped: true});
  chart.options.scales.x.ticks.includeBounds = false;
  chart.options.scales.y.ticks.precision = 0;
  chart.options.scales.y.grace = '5%';
  chart.update();
}

const filled = {fill: true, borderColor: palette[0], backgroundColor: `${palette[0]}33`, order: 1};
const dashed = (colour) => ({borderDash: [6, 4], borderColor: colour, backgroundColor: 'transparent'});

if (document.getElementById('gpus')) {
  timeChart(document.getElementById('gpus'), [
    {label: 'Allocated', points: data.allocated, ...filled},
    {label: 'Capacity', points: data.gpus, ...dashed(palette[7])},
  ], 'GPUs');
}
timeChart(document.getElementById('pods'), [
  {label: 'Running', points: data.running, ...filled},
  {label: 'Waiting', points: data.waiting},
], 'pods');
document.querySelectorAll('canvas.queue').forEach((canvas, index) => {
  const {used, share, quota} = data.queues[index];
  timeChart(canvas, [
    {label: 'Used', points: used, ...filled},
    {label: 'Fair share', points: share, ...dashed(palette[1])},
    {label: 'Quota', points: quota, ...dashed(palette[2]), borderDash: [2, 3]},
  ], data.unit);
});
barChart(document.getElementById('waits'), data.waits.labels, [{label: 'Pods', values: data.waits.counts}], {yTitle: 'pods'});

const shade = (fraction) => `rgba(47, 111, 219, ${Math.min(fraction || 0, 1)})`;

function drawRacks() {
  const atEnd = document.querySelector('input[name=moment]:checked').value === 'end';
  const map = document.querySelector('.racks');
  map.replaceChildren();
  map.classList.toggle('dense', data.racks.reduce((count, {nodes}) => count + nodes.length, 0) > 600);
  for (const {name, nodes} of data.racks) {
    const rack = map.appendChild(document.createElement('div'));
    rack.className = 'rack';
    rack.appendChild(document.createElement('span')).textContent = name || (data.racks.length > 1 ? 'no label' : '');
    const cells = rack.appendChild(document.createElement('div'));
    for (const [node, end, run, capacity, unit] of nodes) {
      const cell = cells.appendChild(document.createElement('i'));
      cell.style.background = shade((atEnd ? end : run) / capacity);
      cell.title = `${node}: ${atEnd ? end : run} of ${capacity} ${unit}`;
    }
  }
}

document.querySelectorAll('.scale i').forEach((cell, index) => cell.style.background = shade(index / 4));
document.querySelectorAll('input[name=moment]').forEach((choice) => choice.addEventListener('change', drawRacks));
drawRacks();
