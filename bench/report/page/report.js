// Lays the page out from the Report of report.h.

const factList = facts => element('dl', {}, ...facts.map(([name, value]) =>
    element('div', {}, element('dt', {}, name), element('dd', {}, value))));

function drawSection({id, title, note, table, charts}) {
  const section = element('section', {id}, element('h2', {}, title), element('p', {}, note));
  document.body.append(section);
  if (table.length > 1) section.append(makeTable(table, id === 'rows'));
  if (charts.length > 0) {
    const grid = section.appendChild(element('div', {className: 'charts'}));
    charts.forEach(chart => drawChart(grid, chart));
  }
  return section;
}

/** A column that is the same in every row stands once, below the table. */
function drawRows([header, ...rows]) {
  const varies = header.map((_, column) => rows.some(row => row[column] !== rows[0][column]));
  const leading = ['status', 'phase', 'time_us', 'tokens_per_s'].map(name => header.indexOf(name)).filter(column => column >= 0);
  const columns = [...new Set([...leading, ...[...header.keys()].filter(column => varies[column])])];
  const section = drawSection({
    id: 'rows', title: 'All rows', note: 'Click a heading to sort.', charts: [],
    table: [header, ...rows].map(row => columns.map(column => row[column])),
  });
  const shared = header.map((name, column) => [name, rows[0][column]])
                       .filter(([, value], column) => !varies[column] && value !== '');
  section.append(element('details', {}, element('summary', {}, 'The same in every row'), factList(shared)));
}

function drawReport({counts, facts, sections, rows}) {
  const only = sections.find(({id}) => id === new URLSearchParams(location.search).get('only'));
  if (only) return drawSection(only).append(factList(facts.filter(([name]) => name === 'hardware')));

  const tallies = ['ok', 'wrong', 'skipped'].map(status =>
      element('span', {className: counts[status] > 0 ? status : ''}, element('b', {}, counts[status]), ` ${status}`));
  const links = [...sections, {id: 'rows', title: 'All rows'}].map(({id, title}) => element('a', {href: `#${id}`}, title));
  document.body.append(element('header', {}, element('h1', {}, 'attnlab report'), ...tallies),
                       factList(facts), element('nav', {}, ...links));
  sections.forEach(drawSection);
  drawRows(rows);
}

drawReport(JSON.parse(document.getElementById('data').textContent));
