// Tables that sort by any column, and that can be filtered.

const ROWS_SHOWN = 300;

/** Strings among the children become text nodes, never markup. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Also for "12%" and "1.5x". NaN for other text. */
const numberIn = text => text === 'inf' ? Infinity
    : /^-?[\d.]+(e[-+]?\d+)?[%x]?$/i.test(text) ? parseFloat(text) : NaN;

/** Numbers, then text, and empty cells last in either direction. */
function compareCells(a, b, direction) {
  if (a === '' || b === '') return (a === '') - (b === '');
  const [x, y] = [numberIn(a), numberIn(b)];
  return direction * (isNaN(x) - isNaN(y) || x - y || a.localeCompare(b, 'en', {numeric: true}));
}

function makeTable([header, ...rows], withFilter) {
  const isNumeric = header.map((_, column) =>
      rows.every(row => ['', '-', 'none'].includes(row[column]) || !isNaN(numberIn(row[column]))));
  const classOf = (text, column) => header[column] === 'status' ? text
      : isNumeric[column] ? 'number' : text.length > 48 ? 'long' : '';
  const body = element('tbody');
  const filter = element('input', {type: 'search', placeholder: 'Filter, such as: decode hnd', ariaLabel: 'Filter rows'});
  const count = element('span');

  filter.oninput = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matches = rows.filter(row => words.every(word => row.join(' ').toLowerCase().includes(word)));
    const shown = matches.slice(0, ROWS_SHOWN);
    count.textContent = `${shown.length} of ${rows.length} rows`;
    body.replaceChildren(...shown.map(row =>
        element('tr', {}, ...row.map((text, column) => element('td', {className: classOf(text, column)}, text)))));
  };
  const headings = header.map((name, column) => {
    const onclick = () => {
      const ascending = headings[column].getAttribute('aria-sort') !== 'ascending';
      headings.forEach(heading => heading.removeAttribute('aria-sort'));
      headings[column].setAttribute('aria-sort', ascending ? 'ascending' : 'descending');
      rows.sort((a, b) => compareCells(a[column], b[column], ascending ? 1 : -1));
      filter.oninput();
    };
    return element('th', {className: isNumeric[column] ? 'number' : ''}, element('button', {onclick}, name));
  });
  filter.oninput();

  const table = element('table', {}, element('thead', {}, element('tr', {}, ...headings)), body);
  const controls = withFilter || rows.length > ROWS_SHOWN ? [element('div', {className: 'controls'}, filter, count)] : [];
  return element('div', {className: 'table'}, ...controls, element('div', {className: 'scroller'}, table));
}
