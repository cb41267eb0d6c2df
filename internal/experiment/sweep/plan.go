// Package sweep runs a plan of named set-ups, several times each, and can take
// up a sweep that was stopped.
package sweep

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	maxPlanBytes = 1 << 20
	maxRepeats   = 1000
	startupKey   = "startup"
)

// A Plan lists the cells of a sweep.
type Plan struct {
	Repeats int
	Cells   []Cell
	path    string
}

// A Cell is one set-up: the plan's defaults, with its own settings in their place.
type Cell struct {
	Name     string
	Settings []Setting
	Servers  Servers

	// The policy's options are not among the Settings, since each is inherited by itself.
	inheritedOptions, ownOptions []string
	inheritsStartup              bool
	// spec is its run, once the plan is loaded.
	spec run.Spec
}

// A Setting is a flag of srr, with one value or, if it is repeatable, any number.
type Setting struct {
	Flag   string
	Values []string
	Line   int
}

// ReadPlan reads a YAML plan. It checks the plan's shape and leaves the
// settings to Prepare.
func ReadPlan(path string) (*Plan, error) {
	text, err := files.ReadHead(path, maxPlanBytes+1)
	if err != nil {
		return nil, err
	}
	plan, err := parsePlan(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	plan.path = path
	return plan, nil
}

func parsePlan(text []byte) (*Plan, error) {
	if len(text) > maxPlanBytes {
		return nil, errors.New("a plan may be at most 1 MiB")
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("the plan is empty")
	} else if err != nil {
		return nil, fmt.Errorf("the plan must be YAML alone, indented with plain spaces and no tabs: %w", err)
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, errors.New("a plan is one document of YAML, and more follows it")
	}
	top, err := entries(document.Content[0], "a plan, which is YAML,")
	if err != nil {
		return nil, err
	}
	plan := &Plan{Repeats: 1}
	var defaults []entry
	var cells *yaml.Node
	for _, e := range top {
		switch e.key {
		case "repeats":
			plan.Repeats, err = strconv.Atoi(e.value.Value)
			if err != nil || plan.Repeats < 1 || plan.Repeats > maxRepeats {
				err = fmt.Errorf("line %d: repeats must be a whole number from 1 to %d", e.line, maxRepeats)
			}
		case "defaults":
			defaults, err = entries(e.value, "defaults")
		case "cells":
			cells = e.value
		default:
			err = fmt.Errorf("line %d: a plan has repeats, defaults and cells, not %q; flags of srr go under defaults or in a cell", e.line, e.key)
		}
		if err != nil {
			return nil, err
		}
	}
	if cells == nil || cells.Kind != yaml.SequenceNode || len(cells.Content) == 0 {
		return nil, errors.New("the plan needs cells: a list in which each has a name")
	}
	var errs []error
	for _, node := range cells.Content {
		errs = append(errs, plan.addCell(node, defaults))
	}
	return plan, errors.Join(errs...)
}

func (p *Plan) addCell(node *yaml.Node, defaults []entry) error {
	own, err := entries(node, "a cell")
	if err != nil {
		return err
	}
	inherited := slices.DeleteFunc(slices.Clone(defaults), func(d entry) bool { return find(own, d.key) != nil })
	cell := Cell{inheritsStartup: find(inherited, startupKey) != nil}
	// A cell's variables add to those of the defaults.
	for _, e := range slices.Concat(defaults, own) {
		if e.key == "env" {
			if err := cell.Servers.addEnv(e); err != nil {
				return err
			}
		}
	}
	if err := cell.addPolicyOptions(defaults, own); err != nil {
		return err
	}
	for _, e := range slices.DeleteFunc(append(inherited, own...), func(e entry) bool { return e.key == "env" || e.key == policyOptionKey }) {
		values, err := e.scalars()
		switch {
		case err != nil:
			return err
		case e.key == "name" && len(values) == 1:
			cell.Name = values[0]
		case e.key == "serve":
			cell.Servers.Commands = values
		case e.key == "ready":
			cell.Servers.Ready = values
		case len(values) > 0: // null takes a default away
			cell.Settings = append(cell.Settings, Setting{e.key, values, e.line})
			cell.Servers.addFlag(e.key, values)
		}
	}
	if err := cell.checkServers(); err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	// The name becomes a folder's.
	if !regexp.MustCompile(`^[\pL\pN][\pL\pN ._+=@,()-]{0,63}$`).MatchString(cell.Name) || slices.Contains([]string{recordFile, resultFile, PageFile}, cell.Name) {
		return fmt.Errorf("line %d: a cell needs a name of up to 64 letters, digits, spaces and ._-+=@,()", node.Line)
	}
	if slices.ContainsFunc(p.Cells, func(other Cell) bool { return strings.EqualFold(other.Name, cell.Name) }) {
		return fmt.Errorf("line %d: two cells are named %q", node.Line, cell.Name)
	}
	p.Cells = append(p.Cells, cell)
	return nil
}

func (c *Cell) checkServers() error {
	for _, url := range c.Servers.Ready {
		if _, err := transport.ParseURL(url); err != nil {
			return fmt.Errorf("ready: %w", err)
		}
	}
	addressed := slices.ContainsFunc(c.Settings, func(s Setting) bool { return slices.Contains([]string{"endpoint", "worker", "prefill"}, s.Flag) })
	if len(c.Servers.Commands) > 0 && !addressed {
		return errors.New("a cell with serve needs the address of its servers: endpoint, worker, or prefill and decode")
	}
	return nil
}

func (s *Servers) addFlag(key string, values []string) {
	s.Flags = append(s.Flags, "TURNLOAD_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))+"="+strings.Join(values, " "))
}

// addEnv takes the variables of an env key. A null value takes one away.
func (s *Servers) addEnv(env entry) error {
	if env.value.ShortTag() == "!!null" {
		s.Env = nil
		return nil
	}
	if env.value.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: env must be lines of \"NAME: value\"", env.line)
	}
	for pair := range slices.Chunk(env.value.Content, 2) {
		name, value := pair[0].Value, resolved(pair[1])
		if !regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString(name) || value.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a variable has a name of letters, digits and _, and one value; put JSON in quotes", pair[0].Line)
		}
		s.Env = slices.DeleteFunc(s.Env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
		if value.ShortTag() != "!!null" {
			s.Env = append(s.Env, name+"="+value.Value)
		}
	}
	slices.Sort(s.Env)
	return nil
}

// An entry is a key of a mapping, written as a flag is, and its value.
type entry struct {
	key   string
	value *yaml.Node
	line  int
}

func entries(node *yaml.Node, what string) (list []entry, err error) {
	node = resolved(node)
	if node.Kind != yaml.MappingNode && node.ShortTag() != "!!null" {
		return nil, fmt.Errorf("line %d: %s must be lines of \"key: value\"", node.Line, what)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key := flagKey(pair[0].Value)
		if find(list, key) != nil {
			return nil, fmt.Errorf("line %d: %s is given twice", pair[0].Line, key)
		}
		list = append(list, entry{key, resolved(pair[1]), pair[0].Line})
	}
	return list, nil
}

func flagKey(text string) string {
	return strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(text), "_", "-"), "--")
}

// find returns nil if no entry has the key.
func find(list []entry, key string) *entry {
	if i := slices.IndexFunc(list, func(e entry) bool { return e.key == key }); i >= 0 {
		return &list[i]
	}
	return nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (e entry) scalars() (values []string, err error) {
	nodes := []*yaml.Node{e.value}
	if e.value.Kind == yaml.SequenceNode {
		nodes = e.value.Content
	}
	for _, node := range nodes {
		node = resolved(node)
		if node.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: %s takes a value or a list of values; put JSON or a header in quotes", e.line, e.key)
		} else if node.ShortTag() != "!!null" {
			values = append(values, node.Value)
		}
	}
	return values, nil
}
