//go:build !race

package rig

// testsPerCore replaces go test's default of one, as these tests mostly wait.
// With many more, a starved broker misses the deadlines of drains and transactions.
const testsPerCore = 10
