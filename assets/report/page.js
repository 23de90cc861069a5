// Helpers for every page's own script.
const palette = ['#2f6fdb', '#e08a1e', '#1f9d6b', '#c9453b', '#8a5cd0', '#1b9db3', '#c2569b', '#7a8594'];

const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = themeColour('--muted');
Chart.defaults.borderColor = themeColour('--rule');
Chart.defaults.font.family = 'system-ui, sans-serif';
Chart.defaults.plugins.legend.labels.boxWidth = 14;

function formatSeconds(seconds) {
  const [size, unit] = [[172800, 'd'], [7200, 'h'], [120, 'm']].find(([from]) => seconds >= from) ?? [2, 's'];
  return `${Number((seconds / (size / 2)).toPrecision(3))}${unit}`;
}

const axisTitle = (text) => ({display: Boolean(text), text});

// series: [{label, points: [[x, y], ...], ...any Chart.js dataset option}]
function lineChart(canvas, series, {xTitle, yTitle, xMax, yMax, stepped = false} = {}) {
  const datasets = series.map(({points, ...rest}, index) => ({
    data: points.map(([x, y]) => ({x, y})),
    borderColor: palette[index % palette.length],
    backgroundColor: palette[index % palette.length],
    borderWidth: 2,
    pointRadius: 0,
    stepped,
    ...rest,
  }));
  return new Chart(canvas, {
    type: 'line',
    data: {datasets},
    options: {
      interaction: {mode: 'nearest', axis: 'x', intersect: false},
      scales: {
        x: {type: 'linear', min: 0, max: xMax, title: axisTitle(xTitle)},
        y: {beginAtZero: true, max: yMax, title: axisTitle(yTitle)},
      },
    },
  });
}

// series: [{label, values: [one for each label], ...any Chart.js dataset option}]
function barChart(canvas, labels, series, {xTitle, yTitle} = {}) {
  const datasets = series.map(({values, ...rest}, index) => ({
    data: values,
    backgroundColor: palette[index % palette.length],
    maxBarThickness: 64,
    ...rest,
  }));
  return new Chart(canvas, {
    type: 'bar',
    data: {labels, datasets},
    options: {
      plugins: {legend: {display: series.length > 1}},
      scales: {x: {grid: {display: false}, title: axisTitle(xTitle)}, y: {beginAtZero: true, title: axisTitle(yTitle)}},
    },
  });
}
