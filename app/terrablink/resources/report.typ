// The report's pages. `report` is the `ReportContent` of export/report/content.py.
#let report = json(bytes(sys.inputs.report))

#let ink = rgb("#1c2430")
#let accent = rgb("#1f4e79")
#let grey = rgb("#59636e")
#let quiet(body) = text(size: 8.5pt, fill: grey, body)
#let dot(colour) = box(circle(radius: 3pt, fill: rgb(colour))) + h(4pt)
#let notice(body) = block(fill: rgb("#fff4d6"), inset: 6pt, radius: 3pt, width: 100%, body)
#let drawing(svg, ..options) = image(bytes(svg), format: "svg", ..options)
#let shortened(words, most) = {
  let letters = words.clusters()
  if letters.len() > most { letters.slice(0, most).join() + "…" } else { words }
}
// The user's text runs in the direction of its first letter.
#let own(words) = {
  let leftward = words.match(regex("^\P{L}*[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}]")) != none
  set text(dir: if leftward { rtl } else { ltr })
  block(width: 100%, words)
}
// A long name without spaces may break anywhere, and so stays in its cell.
#let wrapped(words, most: 11) = words.replace(regex("\S+"), word => {
  let letters = word.text.clusters()
  letters.join(if letters.len() > most { "\u{200b}" })
})
#let isolated(words) = "\u{2068}" + words + "\u{2069}"
#let ruled(headings, cells, ..options) = {
  set text(size: 8.5pt)
  table(
    stroke: (x, y) => (bottom: 0.5pt + rgb("#dde3e9")),
    inset: (left: 0pt, right: 8pt, y: 4.5pt),
    ..options,
    table.header(..headings.map(name => text(fill: grey, weight: "bold", name))),
    ..cells,
  )
}

#set document(title: report.title)
#set text(
  font: ("Helvetica Neue", "Segoe UI", "Arial", "Liberation Sans", "DejaVu Sans", "Libertinus Serif"),
  size: 10pt,
  fill: ink,
)
#set par(spacing: 0.95em)
#let page-number = context counter(page).display("1 of 1", both: true)
#set page(
  paper: "a4",
  margin: (x: 20mm, top: 20mm, bottom: 22mm),
  footer: quiet(grid(columns: (1fr, auto), shortened(report.title, 80), page-number)),
)
#show heading: set text(size: 13pt, fill: accent)
#show heading: set block(above: 20pt, below: 10pt)

#text(size: 22pt, weight: "bold", own(report.title))
#block(above: 12pt, report.subtitle)
#quiet(report.byline)
#line(length: 100%, stroke: 1.2pt + accent)
#report.notices.map(notice).join()
#for paragraph in report.summary { text(size: 11pt, own(paragraph)) }

#let overview = report.overview
#if overview != none { block(above: 12pt, text(size: 11pt, [*#overview.lead* #overview.silent.join(" ")])) }

#let card((row, svg, facts), site: none) = block(breakable: false, {
  set block(spacing: 5pt)
  set par(spacing: 6pt, leading: 0.5em)
  if site != none { block(quiet(isolated(shortened(site, 50)))) }
  block(strong[#row.number. #isolated(row.group), #row.area])
  drawing(svg, width: 100%, alt: "Before and after")
  grid(columns: (1fr, 1fr), align: center, quiet[Before #row.before], quiet[After #row.after])
  if row.note != "" { text(size: 9pt, own(row.note)) }
  block(above: 7pt, text(size: 7.5pt, fill: grey, facts.join(" ")))
})
#if report.news != none [
  = What is new
  #report.news.sentences.map(par).join()
  #grid(columns: (1fr, 1fr), gutter: 14pt, ..report.news.cards.map(card))
]

#let count((number, noun, standing), size) = {
  [#text(size: size, weight: "bold", number) #h(size / 8) #noun]
  if standing != "" { block(above: 7pt, standing) }
}
#let total(figure) = {
  [#dot(figure.colour)*#figure.group*]
  if figure.count != none { block(above: 11pt, below: 14pt, count(figure.count, 24pt)) }
  block(above: 11pt)[#text(size: 24pt, weight: "bold", figure.area) #h(3pt) #figure.kind]
  if figure.interval != "" { block(strong(figure.interval)) }
  block(figure.not_seen)
  if figure.remarks != () { block(quiet(figure.remarks.join(" "))) }
  if figure.caution != "" { notice(text(size: 8.5pt, figure.caution)) }
}
#if report.figures != () [
  = How much
  #grid(
    columns: (1fr,) * calc.min(report.figures.len(), 2),
    gutter: 10pt,
    inset: 11pt,
    ..report.figures.map(figure => grid.cell(fill: rgb("#f3f6f9"), breakable: false, total(figure))),
  )
]

#let affected(section) = {
  block(above: 14pt, sticky: true, dot(section.colour) + strong(wrapped(section.lead, most: 40)))
  section.sentences.map(sentence => par(wrapped(sentence, most: 40))).join()
  if section.rows != () {
    ruled(
      section.headings,
      section.rows.map(((name, ..rest)) => (isolated(wrapped(name, most: 30)), ..rest)).flatten(),
      columns: (1fr,) + (auto,) * (section.headings.len() - 1),
      align: (x, y) => if x > 1 { right } else { start },
    )
  }
  if section.caption != "" { quiet(section.caption) }
}
#if report.affected != () [
  = What is affected
  #report.affected.map(affected).join()
]

#let bar-cells(bar) = (
  strong(bar.part),
  shortened(bar.group, 30),
  box(width: 62% * bar.share, height: 13pt, baseline: 3pt, fill: rgb(bar.colour)) + h(5pt) + bar.area
    + if bar.not_seen != "" { h(5pt) + quiet("(" + bar.not_seen + ")") },
)
#if report.chart != none [
  = By year
  #block(breakable: report.chart.bars.len() > 20, {
    let cells = report.chart.bars.map(bar-cells).flatten()
    grid(columns: (auto, auto, 1fr), column-gutter: 8pt, row-gutter: 5pt, align: horizon, ..cells)
    quiet(report.chart.caption)
  })
]

#let key((name, colour, sign)) = {
  let stripes = tiling(size: (3pt, 3pt), line(start: (0pt, 3pt), end: (3pt, 0pt), stroke: 0.8pt + rgb(colour)))
  let signs = (
    outline: square(size: 8pt, stroke: 1.2pt + rgb(colour), fill: rgb(colour).transparentize(65%)),
    hatch: square(size: 8pt, stroke: 0.5pt + grey, fill: stripes),
    marker: circle(radius: 4pt, stroke: 0.7pt + ink, fill: rgb(colour)),
  )
  box(text(size: 9pt)[#box(signs.at(sign), baseline: 1pt) #h(2pt) #name #h(9pt)])
}
#let legend(map) = block(map.legend.map(key).join(" "))
#let map-figure(map, width, alt: "Map of the changes") = block(breakable: false, {
  drawing(map.svg, width: width, alt: alt)
  legend(map)
  quiet(map.caption)
})

#let site-heading(name) = text(size: 7.5pt, wrapped(shortened(name, 24)))
#let site-cell(cell) = cell.replace(", ", "\n")
#let site-cells(row) = {
  let sign = box(circle(radius: 3pt, fill: rgb(row.colour), stroke: 0.6pt + ink))
  let name = isolated(wrapped(shortened(row.name, 60)))
  (
    box(sign + h(4pt) + str(row.number)),
    if row.has_section { link(label(row.anchor), text(fill: accent, name)) } else { name }
      + if row.place != "" { linebreak() + box(text(size: 7.5pt, fill: grey, row.place)) },
    row.dates.map(box).join(linebreak()),
    ..if row.cells == () {
      (table.cell(colspan: overview.headings.len(), align: start, wrapped(shortened(row.remark, 300))),)
    } else { row.cells.map(site-cell) },
  )
}
#if overview != none [
  #if overview.locator != none [
    = Where
    #map-figure(overview.locator, 100%, alt: "Map of the sites")
    #if overview.unplaced != "" { overview.unplaced }
  ]
  #block(breakable: overview.rows.len() > 12, above: 20pt)[
    = By site
    #set table.cell(breakable: false)
    #set par(leading: 0.45em)
    #ruled(
      ("No.", "Site", "Images", ..overview.headings).map(site-heading),
      (overview.rows.map(site-cells), [], table.cell(colspan: 2)[*All sites*], overview.footer.map(site-cell).map(strong)).flatten(),
      columns: (auto, 1.8fr, auto) + (1fr,) * overview.headings.len(),
      align: (x, y) => if x > 2 { right } else { start },
    )
    #quiet(overview.about_table)
  ]
]

= What could not be seen
#list(spacing: 0.9em, ..report.limits)

#let row-cells(row) = (
  str(row.number),
  dot(row.colour) + shortened(row.group, 24),
  ..(row.before, row.after).map(day => if day == "" { "–" } else { day }),
  row.area,
  row.position,
  own(shortened(row.note, 120)),
)
#let findings(section) = {
  block(sticky: section.rows != (), section.about_findings)
  if section.rows != () {
    ruled(
      ("No.", "Group", "Last absent", "First seen", "Area", "Position", "Note"),
      section.rows.map(row-cells).flatten(),
      columns: (auto,) * 6 + (1fr,),
      align: (x, y) => if x == 4 { right } else { start },
    )
  }
}
#let cards(section, site: none) = if section.cards != () {
  v(8pt)
  grid(columns: (1fr, 1fr), gutter: 14pt, ..section.cards.map(card.with(site: site)))
}

#let site-total((group, colour, area, kind, objects)) = block(fill: rgb("#f3f6f9"), inset: 8pt, width: 100%, spacing: 6pt)[
  #dot(colour)*#isolated(shortened(group, 40))*
  #if objects != none { block(above: 7pt, count(objects, 15pt)) }
  #block(above: 7pt)[#text(size: 15pt, weight: "bold", area) #h(2pt) #kind]
]
// A lone card stands beside a smaller map. Of many such sections, two fit on a page.
#let site-pictures(section, figures) = {
  let (map, cards) = (section.map, section.cards)
  let fit(most) = calc.clamp(most * map.aspect, 50, most) * 1mm
  let picture = drawing(map.svg, width: 100%, alt: "Map of the changes")
  let explained = figures + block(above: 10pt, legend(map) + quiet(map.caption))
  if cards.len() != 1 {
    grid(columns: (fit(108), 1fr), gutter: 14pt, picture, explained)
  } else if report.sections.len() > 12 {
    grid(columns: (fit(55), 1fr, 61mm), gutter: 10pt, picture, explained, card(cards.first()))
  } else {
    let beside = figures + block(above: 10pt, card(cards.first()))
    grid(columns: (fit(80), 1fr), gutter: 14pt, map-figure(map, 100%), beside)
  }
}
#let site-section(section) = {
  let figures = {
    section.notices.map(notice).join()
    section.totals.map(site-total).join()
    section.facts.map(fact => block(above: 8pt, quiet(fact))).join()
  }
  block(breakable: section.totals.len() > 8, sticky: true, above: 22pt, {
    line(length: 100%, stroke: 1pt + accent)
    let name = isolated(wrapped(section.name, most: 40))
    [#heading(level: 2)[#section.number. #name] #label("site-" + str(section.number))]
    block(quiet(section.subtitle))
    if section.map == none { figures } else { site-pictures(section, figures) }
  })
  block(breakable: section.rows.len() > 5, findings(section))
  // Where the cards run on to another page, each names its site.
  if section.cards.len() > 1 { cards(section, site: if section.cards.len() > 2 { section.name }) }
}
#let thumbnail((title, area, map)) = block(breakable: false, {
  block(strong[#isolated(shortened(title, 30)), #area])
  drawing(map.svg, width: 100%, alt: "Map of the changes")
  legend(map)
})

#if overview == none [
  #let section = report.sections.first()
  = Where
  // Without totals there is room for it on the first page.
  #let height = if report.figures == () { 125mm } else { 205mm }
  #map-figure(section.map, calc.clamp((height * section.map.aspect).mm(), 60, 170) * 1mm)
  // A short table stays on one page with its heading.
  #block(breakable: section.rows.len() > 20, above: 20pt)[
    = Findings
    #findings(section)
  ]
  #cards(section)
] else [
  #show heading.where(level: 2): set text(size: 14pt, fill: ink)
  #show heading.where(level: 2): set block(above: 10pt, below: 8pt)
  = Findings by site
  #block(sticky: report.sections != (), overview.about_sections)
  #report.sections.map(site-section).join()
  #if overview.thumbnails != () [
    = Mapped, with no findings
    #block(sticky: true, overview.about_thumbnails)
    #grid(columns: (1fr,) * 3, gutter: 14pt, ..overview.thumbnails.map(thumbnail))
  ]
]

= Method
#report.method.map(par).join()

#let (headings, ..sources) = report.sources
#block(breakable: sources.len() > 12, above: 20pt)[
  = Sources
  #report.made_from.map(par).join()
  #ruled(headings, sources.map(((first, ..rest)) => (shortened(first, 30), ..rest)).flatten(), columns: (auto,) * (headings.len() - 1) + (1fr,))
]
