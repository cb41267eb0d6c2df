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

// usage marks err, unless nil, as the fault of a flag or an input file.
func usage(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{exitUsage, err}
}

func usagef(format string, args ...any) error { return usage(fmt.Errorf(format, args...)) }

// failed marks err, unless nil, as a failure even if a signal has come: that is how a server is meant to end.
func failed(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{exitFailed, err}
}

// missedf reports a target that was asked for and missed.
func missedf(format string, args ...any) error {
	return &exitError{exitMissed, fmt.Errorf(format, args...)}
}
