package results

import (
	"bytes"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// band is a line of the chart: one figure of one piece of work, with a panel for each mode.
type band struct {
	work, title string
	figure      figure
	// peers may be drawn beside kpipe.
	peers choice
}

var bands = []band{
	{"untyped", "Compute only, no header", perSecond, isPeer},
	{"typed", "Compute only, type header", perSecond, isPeer},
	{"dedup", "The same with dedup", perSecond, isPeer},
	{"5ms-64", "5 ms handler, 64 workers", perSecond, isPeer},
	{"5ms-1000", "5 ms handler, 1,000 workers", perSecond, isPeer},
	{"failing", "1 ms handler, 1% fail once", perSecond, isPeer},
	{"publish", "Atomic publish, 256 callers", perSecond, isPeer},
	{"latency", "Latency at 1,000 records/s", p99, isPeer},
	{"untyped", "Memory under a backlog", peakMB, fullJavaRun},
	{"idle", "Idle", cpuPercent, isPeer},
}

// The chart has a ground of its own, so that it reads the same on any page. The
// colours are from Okabe and Ito's set, for readers who are colour-blind.
var (
	ground  = color.White
	ink     = color.Gray{Y: 0x22}
	faint   = color.Gray{Y: 0x5c}
	alarm   = color.RGBA{R: 0xb0, G: 0x40, A: 0xff}
	colours = map[Class]color.Color{
		Subject: color.RGBA{G: 0x72, B: 0xb2, A: 0xff}, Default: color.Gray{Y: 0xb0},
		Tuned: color.RGBA{R: 0xe6, G: 0x9f, A: 0xff}, Reference: color.RGBA{R: 0x56, G: 0xb4, B: 0xe9, A: 0xff},
	}
)

// Lengths are in points.
const (
	margin, headerHeight, bandHeight = 14, 44, 80
	panelWidth, nameWidth, valueRoom = 340, 92, 62
	titleHeight, barsHeight          = 20, 45
	barsPerPanel                     = 3
)

// chart draws kpipe beside the best default and the best tuned peer of each row, as SVG.
// It returns nil if no row has a band.
func (r Results) chart() ([]byte, error) {
	drawn := slices.DeleteFunc(slices.Clone(bands), func(b band) bool {
		return !slices.ContainsFunc(r.Rows, func(row Row) bool { return row.work() == b.work })
	})
	if len(drawn) == 0 {
		return nil, nil
	}
	height := vg.Length(margin + headerHeight + len(drawn)*bandHeight)
	svg := vgsvg.New(2*(margin+panelWidth), height)
	c := draw.New(svg)
	c.SetColor(ground)
	c.Fill(c.Path())
	c.FillText(style(9, faint), vg.Point{X: margin, Y: height - margin},
		"kpipe beside the best peer at its defaults (grey) and the best tuned peer (orange). Medians. Each line has a scale of its own.")

	for column, mode := range []string{Plain, Transactional} {
		left := vg.Length(margin + column*panelWidth)
		c.FillText(style(13, ink), vg.Point{X: left, Y: height - margin - 20}, mode)
		for i, b := range drawn {
			top := height - vg.Length(margin+headerHeight+i*bandHeight)
			if err := r.drawPanel(c, vg.Point{X: left, Y: top}, b, mode); err != nil {
				return nil, err
			}
		}
	}
	var out bytes.Buffer
	_, err := svg.WriteTo(&out)
	// A reader may lack the font. Arial has the same widths.
	return bytes.ReplaceAll(out.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif")), err
}

// shown returns the entrants that have a bar.
func (b band) shown(row Row) (entrants []Entrant) {
	peerIn := func(class Class) choice { return func(e Entrant) bool { return e.Class == class && b.peers(e) } }
	for _, chosen := range []choice{inClass(Subject), named(NoDedup), peerIn(Default), peerIn(Tuned)} {
		if e, found := row.best(b.figure, chosen); found {
			entrants = append(entrants, e)
		}
	}
	return entrants
}

func (r Results) drawPanel(c draw.Canvas, corner vg.Point, b band, mode string) error {
	var row Row
	longest := 1e-9 // of both modes, which share a scale
	for _, candidate := range r.Rows {
		if candidate.Name == b.work+"/"+mode {
			row = candidate
		}
		if candidate.work() == b.work {
			for _, e := range b.shown(candidate) {
				longest = max(longest, e.median(b.figure))
			}
		}
	}
	if row.Name == "" {
		return nil
	}
	b.drawTitle(c, corner, row)

	p := plot.New()
	p.HideAxes()
	p.X.Padding, p.Y.Padding, p.BackgroundColor = 0, 0, nil
	area := draw.Canvas{Canvas: c.Canvas, Rectangle: vg.Rectangle{
		Min: corner.Add(vg.Point{X: nameWidth, Y: -titleHeight - barsHeight}),
		Max: corner.Add(vg.Point{X: panelWidth - valueRoom, Y: -titleHeight}),
	}}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, longest, 0.5-barsPerPanel, 0.5
	x, y := p.Transforms(&area)
	for i, e := range b.shown(row) {
		value := e.median(b.figure)
		bar, err := plotter.NewBarChart(plotter.Values{value}, barsHeight/barsPerPanel-3)
		if err != nil {
			return err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, float64(-i), colours[e.Class], 0
		bar.Plot(area, p)
		c.FillText(style(10, ink), vg.Point{X: corner.X, Y: y(bar.XMin)}, e.Name)
		c.FillText(style(10, ink), vg.Point{X: x(value) + 4, Y: y(bar.XMin)}, number(value))
	}
	return nil
}

func (b band) drawTitle(c draw.Canvas, corner vg.Point, row Row) {
	c.StrokeLine2(draw.LineStyle{Color: color.Gray{Y: 0xdd}, Width: 0.5}, corner.X, corner.Y+3, corner.X+panelWidth-margin, corner.Y+3)
	at, unit := corner.Add(vg.Point{Y: -8}), b.figure.unit
	if !b.figure.moreIsBetter {
		unit += ", less is better"
	}
	if row.Quick {
		unit += " (quick)"
	}
	c.FillText(style(11, ink), at, b.title)
	c.FillText(style(9, faint), at.Add(vg.Point{X: style(11, ink).Width(b.title) + 6}), unit)
	if slices.ContainsFunc(row.verdicts(), func(v verdict) bool { return v.figure.unit == b.figure.unit && v.judged && !v.met() }) {
		missed := style(9, alarm)
		missed.XAlign = text.XRight
		c.FillText(missed, at.Add(vg.Point{X: panelWidth - margin}), "target missed")
	}
}

func style(size vg.Length, colour color.Color) text.Style {
	return text.Style{
		Color: colour, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		YAlign: text.YCenter, Handler: plot.DefaultTextHandler,
	}
}
