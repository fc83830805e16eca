'use strict';
// Turns a Chart of section.h into a Chart.js configuration.

// No red, which is kept for faults. Markers differ too, for those who cannot tell the colours apart.
const COLOURS = ['#2878c8', '#e08a00', '#12a07a', '#a261c9', '#45b5d9', '#8a6d3b', '#d873a6', '#7a8594'];
const MARKERS = ['circle', 'rect', 'triangle', 'rectRot'];

const themeColour = name => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const plain = new Intl.NumberFormat('en', {maximumSignificantDigits: 7});

/** The 1-2-5 series, or only its powers of ten where that would be crowded. */
function roundValues(min, max) {
  const steps = max / min > 1000 ? [1] : max / min > 8 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
  const values = [];
  for (let power = Math.floor(Math.log10(min)); power <= Math.log10(max); ++power) {
    values.push(...steps.map(step => step * 10 ** power));
  }
  return values.filter(value => value >= min && value <= max);
}

/** `tickEach` puts a tick at each value, as suits the sizes that a sweep has tried. */
function scaleOptions(scale, values, tickEach) {
  const options = {
    title: {display: true, text: scale.title},
    grid: {color: themeColour('--rule'), drawBorder: false},
    ticks: {callback: value => (tickEach ? plain : compact).format(value), maxRotation: 0},
  };
  if (!scale.logarithmic) return {...options, type: 'linear', beginAtZero: true, grace: '8%'};
  const room = tickEach ? 1.12 : 1.4;
  const min = values.reduce((a, b) => Math.min(a, b), Infinity) / room;
  const max = values.reduce((a, b) => Math.max(a, b), 0) * room;
  const ticks = tickEach ? [...new Set(values)].sort((a, b) => a - b) : roundValues(min, max);
  const afterBuildTicks = axis => { axis.ticks = ticks.map(value => ({value})); };
  return {...options, type: 'logarithmic', min, max, afterBuildTicks};
}

function datasetOf(chart, series, index) {
  const colour = series.look === 'fault' ? themeColour('--wrong')
               : series.look === 'limit' ? themeColour('--soft')
               : series.look === 'noise' ? themeColour('--faint')
               : COLOURS[chart.kind === 'bars' ? 0 : index % COLOURS.length];
  const dataset = {label: series.name, data: series.dots, borderColor: colour, backgroundColor: colour};
  if (chart.kind === 'bars') {
    const data = chart.bars.map((_, place) => series.dots.find(dot => dot.x === place)?.y ?? null);
    return {...dataset, data, grouped: false, borderRadius: 2, remark: series.look === 'noise' ? ` ${series.name}` : ''};
  }
  if (series.look === 'limit') {
    return {...dataset, showLine: true, borderDash: [6, 4], borderWidth: 1.5, pointRadius: 0,
            pointHitRadius: 0, pointHoverRadius: 0, pointStyle: 'line'};
  }
  const isLine = chart.kind === 'lines';
  const marker = MARKERS[(index + Math.floor(index / COLOURS.length)) % MARKERS.length];
  return {...dataset, showLine: isLine, borderWidth: isLine ? 2 : 1, pointRadius: isLine ? 4 : 5,
          backgroundColor: isLine ? colour : colour + '99', pointStyle: marker,
          pointBackgroundColor: series.dots.map(dot => dot.hollow ? 'transparent' : isLine ? colour : colour + '99')};
}

/** Writes each bar's value beside it. */
const barValues = {
  id: 'barValues',
  afterDatasetsDraw(drawn) {
    const {ctx} = drawn;
    ctx.fillStyle = themeColour('--ink');
    ctx.textBaseline = 'middle';
    ctx.textAlign = 'left';
    drawn.data.datasets.forEach((dataset, index) => {
      drawn.getDatasetMeta(index).data.forEach((bar, place) => {
        const value = dataset.data[place];
        if (value === null) return;
        ctx.fillText(`${value > 0 ? '+' : ''}${value.toFixed(1)}%${dataset.remark}`, Math.max(bar.x, bar.base) + 5, bar.y);
      });
    });
  },
};

/** As lines, since Chart.js cuts a name that is wider than half the chart. */
const wrapped = name => name.match(/\S.{0,35}(?= |$)|\S+/g) ?? [''];

function configurationOf(chart) {
  const dots = chart.series.flatMap(series => series.dots);
  const isBars = chart.kind === 'bars';
  const describe = item => isBars
      ? dots.find(dot => dot.x === item.dataIndex).tip
      : [`${item.dataset.label}: ${compact.format(item.raw.x)}, ${compact.format(item.raw.y)}`, item.raw.tip];
  const lengths = scaleOptions(chart.y, dots.map(dot => dot.y), false);
  const names = {grid: {display: false}, ticks: {autoSkip: false, color: themeColour('--ink')}};
  return {
    type: isBars ? 'bar' : 'scatter',
    data: {labels: chart.bars.map(wrapped), datasets: chart.series.map((series, index) => datasetOf(chart, series, index))},
    plugins: isBars ? [barValues] : [],
    options: {
      animation: false,
      maintainAspectRatio: false,
      indexAxis: isBars ? 'y' : 'x',
      layout: {padding: {right: isBars ? 96 : 6}},
      scales: isBars ? {x: lengths, y: names}
                     : {x: scaleOptions(chart.x, dots.map(dot => dot.x), chart.kind === 'lines'), y: lengths},
      plugins: {
        legend: {display: !isBars, position: 'bottom', labels: {usePointStyle: true, boxWidth: 8, boxHeight: 8, color: themeColour('--ink')}},
        tooltip: {callbacks: {label: describe}},
      },
    },
  };
}

/** `parent` must be in the document already, since the chart takes its size. */
function drawChart(parent, chart) {
  const canvas = element('canvas', {role: 'img', ariaLabel: chart.title});
  const frame = element('div', {}, canvas);
  const lines = Math.max(...chart.bars.map(name => wrapped(name).length));
  frame.style.height = `${chart.kind === 'bars' ? 70 + (9 + 15 * lines) * chart.bars.length : 360}px`;
  parent.append(element('figure', {}, element('figcaption', {}, chart.title), frame));
  Chart.defaults.color = themeColour('--soft');
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  new Chart(canvas, configurationOf(chart));
}
