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
  font: ("Helvetica Neue", "Segoe UI", "Arial", "Liberation Sans", "Nimbus Sans", "Noto Sans", "DejaVu Sans", "Libertinus Serif"),
  size: 10pt,
  fill: ink,
)
#set par(spacing: 1.1em, leading: 0.6em)
#let page-number = context counter(page).display("1 of 1", both: true)
#set page(
  paper: "a4",
  margin: (x: 20mm, top: 20mm, bottom: 22mm),
  footer: quiet(grid(columns: (1fr, auto), shortened(report.title, 80), page-number)),
)
#show heading: set text(size: 13pt, fill: accent)
#show heading: set block(above: 20pt, below: 10pt)

#let overview = report.overview
#let key((name, colour, sign)) = {
  let stripes = tiling(size: (3pt, 3pt), line(start: (0pt, 3pt), end: (3pt, 0pt), stroke: 0.8pt + rgb(colour)))
  let signs = (
    outline: square(size: 8pt, stroke: 1.2pt + rgb(colour), fill: rgb(colour).transparentize(65%)),
    hatch: square(size: 8pt, stroke: 0.5pt + grey, fill: stripes),
    marker: circle(radius: 4pt, stroke: 0.7pt + ink, fill: rgb(colour)),
  )
  box(text(size: 9pt)[#box(signs.at(sign), baseline: 1pt) #h(2pt) #isolated(shortened(name, 46)) #h(9pt)])
}
#let legend(map) = if map.legend != () { block(map.legend.map(key).join(" ")) }
#let count((number, noun, standing), size) = block(above: 10pt, {
  text(size: size, weight: "bold", number + " " + noun)
  block(above: 5pt, quiet(standing))
})

// The first page. The title shrinks, and a long summary goes last, so that the before and after always fits on it.
#let (page-width, page-height) = (170mm, 255mm)
#let header() = {
  let logo = if report.logo != "" {
    let (width, height) = measure(image("logo.png", width: 45mm))
    image("logo.png", width: width * calc.min(1, 18mm / height), alt: "Logo")
  }
  let width = page-width - if logo != none { measure(logo).width + 8mm } else { 0mm }
  let titles = (24pt, 20pt, 17pt, 14pt, 11pt).map(size => {
    set par(leading: 0.42em)
    text(size: size, weight: "bold", own(wrapped(shortened(report.title, 400), most: 30)))
  })
  let lower-than(height, titles) = titles.filter(title => measure(title, width: width).height < height)
  let fits = lower-than(9mm, titles.slice(0, 2)) + lower-than(23mm, titles)
  grid(columns: (width, 1fr), align: horizon, fits.at(0, default: titles.last()), align(right, logo))
  block(above: 12pt, shortened(report.subtitle, 240))
  block(above: 7pt, quiet(shortened(report.byline, 120)))
  block(above: 9pt, below: 12pt, line(length: 100%, stroke: 1.2pt + accent))
  if report.simulated != "" { notice(strong(report.simulated)) }
}
#let summary = for paragraph in report.summary { text(size: 11pt, own(wrapped(paragraph, most: 60))) }
#let headline((label, value, kind, detail, objects, colour), size) = {
  set par(leading: 0.45em)
  if colour != "" { dot(colour) }
  strong(isolated(wrapped(shortened(label, 60), most: 18)))
  block(above: 10pt)[#text(size: size * calc.min(1, 11 / value.len()), weight: "bold", value) #h(2pt) #kind]
  if detail != "" { block(above: 8pt, text(size: 9pt, detail)) }
  if objects != none { count(objects, 11pt) }
}
#let figures = {
  let leads = (report.news, overview).filter(part => part != none).map(part => part.lead)
  if leads != () { block(text(size: 11pt, weight: "bold", shortened(leads.join(" "), 400))) }
  let across = if report.headlines.len() > 4 { 3 } else { report.headlines.len() }
  let size = if across > 3 { 17pt } else { 22pt }
  let cells = report.headlines.map(one => grid.cell(fill: rgb("#f3f6f9"), breakable: false, headline(one, size)))
  block(above: 13pt, grid(columns: (1fr,) * across, gutter: 7pt, inset: 10pt, ..cells))
  if report.exclusions != () { block(above: 8pt, text(size: 9pt, shortened(report.exclusions.join(" "), 700))) }
}
#let explanation((site, map, inset)) = block(above: 6pt, grid(
  columns: (1fr, auto),
  legend(map) + block(above: 8pt, quiet(shortened(map.caption, 300))),
  if inset != "" { pad(left: 8pt, drawing(inset, width: 24mm, alt: "Where the detail lies")) },
))
#context {
  let height-of(body) = measure(block(width: page-width, body)).height
  let comparison = report.comparison
  if comparison == none {
    header() + summary + figures
  } else {
    let picture = drawing.with(comparison.map.svg, alt: "Before and after")
    let site = if comparison.site != "" { block(below: 7pt, strong(isolated(shortened(comparison.site, 70)))) }
    let full = height-of(picture(width: page-width))
    let room = page-height - height-of(header() + figures + site + explanation(comparison)) - 14mm
    let leads = room - height-of(summary) >= calc.min(0.9 * full, 88mm)
    let height = calc.min(room - if leads { height-of(summary) } else { 0mm }, 125mm)
    let scale = calc.clamp(height / full, 0.25, 1)
    header() + if leads { summary } + figures
    block(above: 16pt, breakable: false, site + picture(width: scale * page-width) + explanation(comparison))
    if not leads and report.summary != () { heading[Summary] + summary }
  }
}

#let card((row, svg, dates, facts), site: none) = block(breakable: false, {
  set block(spacing: 5pt)
  set par(spacing: 6pt, leading: 0.5em)
  if site != none { block(quiet(isolated(shortened(site, 50)))) }
  block(strong[#if row.number > 0 [#row.number. ]#isolated(wrapped(shortened(row.group, 120), most: 30)), #row.area])
  drawing(svg, width: 100%, alt: "Before and after")
  grid(columns: (1fr, 1fr), align: center, ..dates.map(quiet))
  if row.note != "" { text(size: 9pt, own(row.note)) }
  block(above: 7pt, text(size: 7.5pt, fill: grey, facts.join(" ")))
})
#if report.news != none and (report.news.sentences != () or report.news.cards != ()) [
  = What is new
  #report.news.sentences.map(par).join()
  #grid(columns: (1fr, 1fr), gutter: 14pt, ..report.news.cards.map(card))
]

#let figure-cells(figure) = (
  dot(figure.colour) + isolated(wrapped(figure.group, most: 30)),
  figure.area,
  (figure.kind, figure.interval).filter(words => words != "").join("; "),
  if figure.count != none { figure.count.number },
)
#if report.tabulates_figures [
  = Areas by type
  #let width = if report.figures.any(figure => figure.count != none) { 4 } else { 3 }
  #ruled(
    ("Type", "Area", "Basis", "Objects").slice(0, width),
    report.figures.map(figure => figure-cells(figure).slice(0, width)).flatten(),
    columns: (1fr,) + (auto,) * (width - 1),
    align: (x, y) => if calc.odd(x) { right } else { start },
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
  #if overview.locator != none [
    = Where
    #map-figure(overview.locator, 100%, alt: "Map of the sites")
    #if overview.unplaced != "" { overview.unplaced }
  ]
]

#let finding-cell(row, field) = {
  let value = row.at(field)
  if field == "group" { dot(row.colour) + shortened(value, 24) }
  else if field == "note" { own(shortened(value, 120)) }
  else { str(value) }
}
#let findings(section) = {
  let fields = section.columns.map(column => column.first())
  if section.about_findings != "" { block(sticky: true, section.about_findings) }
  ruled(
    section.columns.map(column => column.last()),
    section.rows.map(row => fields.map(finding-cell.with(row))).flatten(),
    columns: (auto,) * (fields.len() - 1) + (1fr,),
    inset: (left: 0pt, right: if "note" in fields { 8pt } else { 18pt }, y: 4.5pt),
    align: (x, y) => if fields.at(x) == "area" { right } else { start },
  )
}
#let cards(section, site: none) = if section.cards != () {
  v(8pt)
  grid(columns: (1fr, 1fr), gutter: 14pt, ..section.cards.map(card.with(site: site)))
}

#let site-total((group, colour, area, kind, objects)) = block(fill: rgb("#f3f6f9"), inset: 8pt, width: 100%, spacing: 6pt)[
  #dot(colour)*#isolated(shortened(group, 40))*
  #block(above: 7pt)[#text(size: 15pt, weight: "bold", area) #h(2pt) #kind]
  #if objects != none { count(objects, 10pt) }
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

#if overview == none {
  for section in report.sections {
    let map = if section.map != none {
      heading[Map]
      map-figure(section.map, calc.clamp(195 * section.map.aspect, 60, 170) * 1mm)
    }
    let list = if section.rows != () {
      // A short table stays on one page with its heading.
      block(breakable: section.rows.len() > 20, above: 20pt, heading(report.findings_heading) + findings(section))
      cards(section)
    }
    // Without the imagery, the findings' stored pictures are the only before and after.
    if report.comparison == none { list + map } else { map + list }
  }
} else [
  #show heading.where(level: 2): set text(size: 14pt, fill: ink)
  #show heading.where(level: 2): set block(above: 10pt, below: 8pt)
  #if report.sections != () [
    = #report.findings_heading by site
    #block(sticky: true, overview.about_sections)
    #report.sections.map(site-section).join()
  ]
  #if overview.thumbnails != () [
    = Other mapped change
    #block(sticky: true, overview.about_thumbnails)
    #grid(columns: (1fr,) * 3, gutter: 14pt, ..overview.thumbnails.map(thumbnail))
  ]
]

#let assessed = report.figures.filter(figure => figure.remarks != ())
#if assessed != () [
  = Accuracy
  #assessed.map(figure => par[#dot(figure.colour)*#isolated(figure.group).* #figure.remarks.join(" ")]).join()
]

= Method and limits
#report.method.map(par).join()
#block(above: 1.2em, list(spacing: 0.9em, ..report.limits))

#let (headings, ..sources) = report.sources
#block(breakable: sources.len() > 12, above: 20pt)[
  = Sources
  #report.made_from.map(par).join()
  #ruled(
    headings,
    sources.flatten().map(wrapped.with(most: 30)),
    columns: headings.map(heading => if heading.starts-with(regex("Image|Dates")) { 1fr } else { auto }),
  )
]
