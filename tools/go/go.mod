module hornet

go 1.23

require (
	golang.org/x/net v0.27.0
	golang.org/x/sys v0.22.0
)
