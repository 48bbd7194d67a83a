//go:build race

package rig

// testsPerCore is lower under the race detector, which slows the embedded broker most.
const testsPerCore = 4
