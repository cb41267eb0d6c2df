package main

import "fmt"

// The exit statuses.
const (
	exitFailed      = 1 // the run could not be made, or no request succeeded
	exitUsage       = 2 // wrong flags or bad input
	exitMissed      = 3 // a target that was asked for was missed, or is not shown to hold
	exitInterrupted = 130
)

// An exitError gives an error an exit status other than exitFailed.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

// withStatus marks err, unless it is nil.
func withStatus(status int, err error) error {
	if err == nil {
		return nil
	}
	return &exitError{status, err}
}

// usage marks the fault of a flag or an input file.
func usage(err error) error { return withStatus(exitUsage, err) }

func usagef(format string, args ...any) error { return usage(fmt.Errorf(format, args...)) }

// failed marks a failure even if a signal has come: that is how a server is meant to end.
func failed(err error) error { return withStatus(exitFailed, err) }

// missedf reports a target that was asked for and missed.
func missedf(format string, args ...any) error {
	return withStatus(exitMissed, fmt.Errorf(format, args...))
}
