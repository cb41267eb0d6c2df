package rows

import (
	"bytes"
	"strings"

	"github.com/turnload/turnload/internal/workload"
)

// maxModelName bounds a name that every record of a run repeats.
const maxModelName = 200

// Model returns the number of a model, which is 0 for an empty name.
func (b *Builder) Model(name []byte) workload.Model {
	name = bytes.TrimSpace(name[:min(len(name), maxModelName)])
	model, known := b.models[string(name)]
	if !known {
		b.Trace.Models = append(b.Trace.Models, strings.ToValidUTF8(string(name), "\uFFFD"))
		model = workload.Model(len(b.Trace.Models))
		b.models[string(name)] = model
	}
	return model
}

// Person returns what stands for a person in a Row, which is 0 for an empty name. No name reaches the Trace.
func (b *Builder) Person(name string) int32 {
	name = strings.ToLower(strings.TrimSpace(name)) // two spellings would make two people with half the load each
	person, known := b.people[name]
	if !known {
		person = int32(len(b.people))
		b.people[name] = person
	}
	return person
}

// numberPeople counts the people from 1, in the order of their first sessions.
func (b *Builder) numberPeople() {
	numbers := map[int32]int32{0: 0}
	for _, session := range b.Trace.Sessions {
		if _, known := numbers[session.Person]; !known {
			numbers[session.Person] = int32(len(numbers))
		}
		session.Person = numbers[session.Person]
	}
	b.Trace.People = max(b.Trace.People, len(numbers)-1) // a trace may state more
}
