package workload

// A Handle lets a public type carry an internal value without showing it. The
// public type embeds the Handle under an unexported name.
type Handle[T any] struct{ value *T } //nolint:unused // read through field

func (h *Handle[T]) field() **T { return &h.value } //nolint:unused // Hide and Reveal call it through their constraints

// Hide returns a new public value that carries value.
func Hide[Public, T any, P interface {
	*Public
	field() **T
}](value *T) *Public {
	public := new(Public)
	*P(public).field() = value
	return public
}

// Reveal returns the value that a public one carries.
func Reveal[T any](public interface{ field() **T }) *T { return *public.field() }
