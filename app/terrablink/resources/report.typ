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

#let card((row, svg, facts)) = block(breakable: false, {
  set block(spacing: 5pt)
  set par(spacing: 6pt, leading: 0.5em)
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

#let total(figure) = {
  [#dot(figure.colour)*#figure.group*]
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

= What could not be seen
#list(spacing: 0.9em, ..report.limits)

#let key((name, colour, sign)) = {
  let stripes = tiling(size: (3pt, 3pt), line(start: (0pt, 3pt), end: (3pt, 0pt), stroke: 0.8pt + rgb(colour)))
  let signs = (
    outline: square(size: 8pt, stroke: 1.2pt + rgb(colour), fill: rgb(colour).transparentize(65%)),
    hatch: square(size: 8pt, stroke: 0.5pt + grey, fill: stripes),
    marker: circle(radius: 4pt, stroke: 0.7pt + ink),
  )
  box(text(size: 9pt)[#box(signs.at(sign), baseline: 1pt) #h(2pt) #name #h(9pt)])
}
= Where
#block(breakable: false, {
  // Without totals there is room for it on the first page.
  let height = if report.figures == () { 125mm } else { 205mm }
  let width = calc.clamp((height * report.map.aspect).mm(), 60, 170) * 1mm
  drawing(report.map.svg, width: width, alt: "Map of the changes")
  block(report.map.legend.map(key).join(" "))
  quiet(report.map.caption)
})

#let row-cells(row) = (
  str(row.number),
  dot(row.colour) + shortened(row.group, 24),
  ..(row.before, row.after).map(day => if day == "" { "–" } else { day }),
  row.area,
  row.position,
  own(shortened(row.note, 120)),
)
// A short table stays on one page with its heading.
#block(breakable: report.rows.len() > 20, above: 20pt)[
  = Findings
  #block(sticky: report.rows != (), report.about_findings)
  #if report.rows != () {
    ruled(
      ("No.", "Group", "Last absent", "First seen", "Area", "Position", "Note"),
      report.rows.map(row-cells).flatten(),
      columns: (auto,) * 6 + (1fr,),
      align: (x, y) => if x == 4 { right } else { start },
    )
  }
]
#if report.cards != () {
  v(8pt)
  grid(columns: (1fr, 1fr), gutter: 14pt, ..report.cards.map(card))
}

= Method
#report.method.map(par).join()

#let (headings, ..sources) = report.sources
#block(breakable: sources.len() > 12, above: 20pt)[
  = Sources
  #report.made_from.map(par).join()
  #ruled(headings, sources.flatten(), columns: (auto,) * (headings.len() - 1) + (1fr,))
]
