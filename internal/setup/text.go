package setup

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

const gibibyte = 1 << 30

// Set gives a field a value as a flag would spell it, or adds the value to a
// list. Resolve checks its range.
func (s *Setup) Set(key, text string) error {
	f := fieldOf(key)
	if text == "" && f.choices != nil && !f.has("nonempty") {
		// An empty choice asks for the default, also in place of an engine profile's value.
		s.Unset(key)
		s.Give(key)
		return nil
	}
	s.Cluster = s.Cluster.Clone()
	target := f.in(s)
	if !target.IsValid() {
		return fmt.Errorf("--%s does not apply to this set-up", key)
	}
	texts := []string{text}
	if f.tag.Get("list") == "comma" {
		texts = commaList(text)
	}
	for _, text := range texts {
		value, err := f.parse(text)
		if err != nil {
			return err
		}
		if f.IsList() {
			value = reflect.Append(target.Slice3(0, target.Len(), target.Len()), value)
		}
		target.Set(value)
	}
	s.Give(key)
	return nil
}

// Take gives a field the value that it has in another set-up, and checks it.
func (s *Setup) Take(key string, from *Setup) error {
	f := fieldOf(key)
	return cmp.Or(s.Set(key, from.Text(f)), f.check(key, from.Text(f)))
}

// Unset returns a field to its default.
func (s *Setup) Unset(key string) {
	f := fieldOf(key)
	s.Cluster = s.Cluster.Clone()
	if target := f.in(s); target.IsValid() {
		target.Set(f.in(new(New(s.Command))))
	}
	s.Given = slices.DeleteFunc(slices.Clone(s.Given), func(given string) bool { return given == key })
}

// Values returns a field as a flag would spell it: one value, or each of a list. It
// returns none for a field that the set-up lacks. It hides nothing; see Public.
func (s *Setup) Values(f *Field) (texts []string) {
	switch value := f.in(s); {
	case !value.IsValid(), value.Kind() == reflect.Pointer && value.IsNil():
	case f.IsList():
		for _, item := range value.Seq2() {
			texts = append(texts, f.format(item))
		}
	default:
		texts = []string{f.format(reflect.Indirect(value))}
	}
	return texts
}

// Text returns the Values as one.
func (s *Setup) Text(f *Field) string { return strings.Join(s.Values(f), " ") }

// item returns the type of one value.
func (f *Field) item() reflect.Type {
	if f.IsList() || f.kind.Kind() == reflect.Pointer {
		return f.kind.Elem()
	}
	return f.kind
}

// ValueName returns what --help calls the flag's value.
func (f *Field) ValueName() string {
	name := strings.TrimSuffix(f.item().Kind().String(), "64")
	switch {
	case f.item() == reflect.TypeFor[time.Duration](), f.tag.Get("unit") == "s":
		name = "duration"
	case f.IsSwitch():
		return "bool" // to pflag, a flag without a value
	case f.choices != nil:
		name = strings.Join(f.choices, "|")
	}
	return cmp.Or(f.Arg, name)
}

// parse returns a value for the field, or for one item of a list.
func (f *Field) parse(text string) (reflect.Value, error) {
	pointer := reflect.New(f.item())
	err := f.parseInto(pointer.Elem(), text)
	if f.kind.Kind() == reflect.Pointer {
		return pointer, err
	}
	return pointer.Elem(), err
}

func (f *Field) parseInto(value reflect.Value, text string) error {
	if own, ok := value.Addr().Interface().(interface{ Set(string) error }); ok {
		return own.Set(text)
	}
	choice := slices.IndexFunc(f.choices, func(choice string) bool { return dashed(choice) == dashed(text) })
	switch unit := f.tag.Get("unit"); {
	case unit == "s":
		length, err := time.ParseDuration(text)
		value.SetFloat(length.Seconds())
		return err
	case value.Type() == reflect.TypeFor[time.Duration]():
		length, err := time.ParseDuration(text)
		value.SetInt(int64(length))
		return err
	case unit == "GiB":
		size, err := strconv.ParseFloat(text, 64)
		if err == nil && !(math.Abs(size) < 1<<32) {
			return f.outOfRange(f.Key, text)
		}
		value.SetInt(int64(size * gibibyte))
		return err
	case value.Kind() == reflect.Bool && f.choices != nil:
		if choice < 0 {
			return f.noChoice(f.Key, text)
		}
		value.SetBool(choice == 1)
	case value.Kind() == reflect.Bool:
		on, err := strconv.ParseBool(text)
		value.SetBool(on != f.has("negated"))
		return err
	case value.CanInt():
		number, err := strconv.ParseInt(text, 0, 64)
		value.SetInt(number)
		return err
	case value.CanFloat():
		number, err := strconv.ParseFloat(text, 64)
		value.SetFloat(number)
		return err
	case choice >= 0:
		value.SetString(f.choices[choice])
	default:
		value.SetString(text)
	}
	return nil
}

// format returns text that parse reads back as the same value.
func (f *Field) format(value reflect.Value) string {
	switch unit := f.tag.Get("unit"); {
	case unit == "s":
		return duration(value.Float()).String()
	case unit == "GiB":
		// The size was cut to whole bytes, so the shortest number that gives as many is the one that was meant.
		exact := float64(value.Int()) / gibibyte
		for digits := 0; ; digits++ {
			text := strconv.FormatFloat(exact, 'f', digits, 64)
			if size, _ := strconv.ParseFloat(text, 64); size == exact || int64(size*gibibyte) == value.Int() {
				return text
			}
		}
	case value.Kind() != reflect.Bool:
		return fmt.Sprint(value.Interface())
	case f.choices == nil:
		return strconv.FormatBool(value.Bool() != f.has("negated"))
	case value.Bool():
		return f.choices[1]
	}
	return f.choices[0]
}

// checkFields checks each given field by itself.
func (s *Setup) checkFields() error {
	var errs []error
	for _, key := range s.Given {
		f := fieldOf(key)
		for _, text := range s.Values(f) {
			errs = append(errs, f.check(s.Command.Flag(f), text))
		}
	}
	return errors.Join(errs...)
}

func (f *Field) check(flag, text string) error {
	if f.has("nonempty") && strings.TrimSpace(text) == "" {
		// An unset shell variable gives that. Taken as absent, an empty --endpoint would measure the simulator.
		return fmt.Errorf("--%s is empty", flag)
	}
	if f.choices != nil && text != "" && !slices.Contains(f.choices, text) {
		return f.noChoice(flag, text)
	}
	least, most, bounded := strings.Cut(f.tag.Get("range"), "..")
	if bounded && !(f.number(least) <= f.number(text) && f.number(text) <= f.number(most)) { // NaN is in no range
		return f.outOfRange(flag, text)
	}
	return nil
}

func (f *Field) number(text string) float64 {
	value, _ := f.parse(text) // it is a bound, or has been parsed before
	return reflect.Indirect(value).Convert(reflect.TypeFor[float64]()).Float()
}

func (f *Field) outOfRange(flag, text string) error {
	least, most, _ := strings.Cut(f.tag.Get("range"), "..")
	return fmt.Errorf("--%s must be from %s to %s, not %s", flag, least, most, text)
}

func (f *Field) noChoice(flag, text string) error {
	return fmt.Errorf("--%s must be %s, not %q", flag, oneOf(f.choices), text)
}

func oneOf(choices []string) string {
	last := len(choices) - 1
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}

// dashed makes names alike that differ only in letter case, or in _ for -.
func dashed(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// A Percent is a share, written as "10%" and held as 0.1.
type Percent float64

// Set parses a percentage.
func (p *Percent) Set(text string) error {
	// Without its sign, 0.1 could mean 10% or 0.1%.
	digits, signed := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || !(value >= 0) || math.IsInf(value, 0) || (!signed && value != 0) {
		return errors.New("write a percentage, such as 10%")
	}
	*p = Percent(value / 100)
	return nil
}

func (p Percent) String() string { return fmt.Sprintf("%.12g%%", 100*float64(p)) }

// Type names the value in --help.
func (Percent) Type() string { return "percent" }
