# SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause)
name: hornet
protocol: genetlink-c
uapi-header: linux/hornet_netlink.h

doc: |
  Control of the HORNET node in a network namespace. Everything but node-get and
  socket-get needs a socket that was opened with CAP_NET_ADMIN in the initial user
  namespace; the sender's own capabilities do not count. Secrets can be written
  and never read. Without a node, everything but those two, node-set and
  node-lock gives ENETDOWN. There are no multicast groups: events go to those that
  subscribed, which should be used for nothing else. An endpoint is a struct
  sockaddr_in or sockaddr_in6. Times are seconds on the node's clock.
  After node-lock, most of this is refused with EACCES.

definitions:
  - name: events
    type: flags
    doc: Classes of events.
    entries:
      - name: handshakes
        doc: handshake-ntf. For one socket at a time.
      - name: requests
        doc: Work for the daemon. For one socket at a time.
      - name: notices
        doc: Changes of state.
  - name: key-type
    type: enum
    entries: [sv, onion, as, cover]
  - name: link-state
    type: enum
    doc: State of a link.
    entries:
      - name: down
        doc: No key to send with.
      - name: dialing
        doc: Cells wait for a handshake.
      - name: up
        doc: In use.
      - name: silent
        doc: It has a key, but the neighbour has stopped answering.
  - name: fragmenting
    type: enum
    doc: Why a link sends its packets as IP fragments.
    entries:
      - name: none
        doc: It does not.
      - name: route
        doc: The route's MTU is too small.
      - name: probe
        doc: Whole packets vanish, and fragments get through.
  - name: cause
    type: enum
    doc: Why a link wants a handshake, or a flow a session.
    entries:
      - name: new
        doc: It has none.
      - name: renew
        doc: The one it has is getting old.
      - name: silent
        doc: The other end has stopped answering.
  - name: transport
    type: enum
    doc: What carries one side of a circuit.
    entries:
      - name: socket
        doc: The circuit ends here.
      - name: shared
        doc: The connection that a neighbour's circuits share.
      - name: dedicated
        doc: A TCP connection of its own, inside ESP.
      - name: joint
        doc: Another circuit, at a rendezvous point.
  - name: ota-role
    type: flags
    doc: What a node is in a network with one-time addresses.
    entries:
      - name: host
        doc: It has sockets. It can be nothing else.
      - name: access
        doc: It issues addresses to its hosts, and delivers to them.
      - name: core
        doc: It forwards by HID, as the other routers of an AS do too.
      - name: border
        doc: It has the locator, and joins the AS to other networks.
      - name: cover
        doc: It hides other ASes. It can be nothing else.
  - name: socket-state
    type: enum
    doc: State of an AF_HORNET socket.
    entries:
      - name: unconnected
        doc: It has no peer, and takes no callers.
      - name: listening
        doc: It takes streams, or anyone's datagrams, at its port.
      - name: connecting
        doc: A stream that is not yet accepted.
      - name: connected
        doc: It has a peer.
      - name: closed
        doc: A stream that has ended.
      - name: stopped
        doc: Its node was stopped, so it can only be closed.

attribute-sets:
  - name: node
    attributes:
      - {name: pad, type: pad}
      - {name: family, type: u16, doc: The address family's number.}
      - {name: backend, type: string, doc: The crypto back end in use.}
      - {name: running, type: flag, doc: This namespace has a node.}
      - {name: daemon, type: flag, doc: A socket is subscribed to requests.}
      - {name: port, type: u16, doc: "UDP port, or 0 for any free one. Default 0."}
      - {name: listen4, type: u32, byte-order: big-endian, doc: Default is any.}
      - {name: listen6, type: binary, checks: {exact-len: 16}, doc: Default is any.}
      - {name: relay, type: u8, doc: 1 to forward cells. Default 0.}
      - {name: server, type: u8, doc: 1 to accept setups as a destination. Default 0.}
      - {name: node-id, type: binary, checks: {exact-len: 16}, doc: The node's own.}
      - {name: identity, type: binary, checks: {exact-len: 32}, doc: What HORNET_ADDR_ANY serves.}
      - {name: serve-uids, type: binary, sub-type: u32, doc: Up to 64 users who may serve it. Default root.}
      - {name: serve-gids, type: binary, sub-type: u32, doc: Up to 64 groups who may serve it.}
      - name: cell-rate
        type: u32
        doc: |
          Data cells admitted per second, 100 to 2000000; default 25000. It sizes
          the replay filters, so a change ends the sessions through this node.
      - {name: setup-rate, type: u32, doc: "Setups admitted per second, 10 to 20000. Default 500."}
      - {name: max-links, type: u32, doc: 16 to 1000000. Default 8192.}
      - {name: lanes, type: u8, doc: "Lanes to send on, chosen by CPU, 1 to 8. Default 1."}
      - {name: time, type: u64, doc: "Since 1970, with the offset and correction."}
      - {name: uptime, type: u64, doc: "Boot time, with its offset. Lifetimes run on it."}
      - {name: time-offset, type: s64, doc: "time minus CLOCK_REALTIME, the correction included."}
      - {name: uptime-offset, type: u64, doc: uptime minus CLOCK_BOOTTIME.}
      - {name: correction, type: s32, doc: The daemon's correction of time.}
      - {name: step, type: s64, doc: "Add to time, as setting the clock would."}
      - {name: advance, type: u32, doc: "Add to time and uptime, as a suspend would."}
      - {name: events, type: u32, enum: events}
      - {name: links, type: u32, doc: How many there are.}
      - {name: flows, type: u32}
      - {name: sessions, type: u32}
      - {name: filter-bytes, type: u64, doc: The size of the replay filters.}
      - {name: streams, type: u8, doc: "1 to take shared connections, on the TCP port of the same number. Default 0."}
      - {name: circuit-port, type: u16, doc: "TCP port for dedicated connections, or 0 for none. Default 0."}
      - {name: max-circuits, type: u32, doc: 16 to 1000000. Default 16384.}
      - name: neighbour-circuits
        type: u32
        doc: From one neighbour, and again to it; a local user may open half as many. 1 to 1000000; default 4096.
      - name: dedicated-circuits
        type: u32
        doc: Dedicated connections with one neighbour, past which circuits share. Up to 1000000; default 2048.
      - name: circuit-memory
        type: u32
        doc: MiB that circuits may queue, 4 to 2047. The default is 1/32 of the host's memory, and at least 32.
      - name: neighbour-memory
        type: u32
        doc: Percent of that which the circuits of one neighbour or user may queue, 1 to 100. Default 50.
      - {name: circuits, type: u32, doc: How many there are.}
      - {name: circuit-bytes, type: u64, doc: The memory of what they have queued.}
      - {name: circuit-peak, type: u64, doc: The most that circuit-bytes has been.}
      - {name: core-rate, type: u32, doc: "Core cells admitted per second, 10 to 20000. Default 1000."}
      - {name: locked, type: flag, doc: This namespace has had node-lock.}
      - {name: listener, type: u32, doc: The sender's file descriptor of a generic netlink socket.}
      - name: bandwidth
        type: u32
        doc: kB a second that the node relays, 10 to 100000000, or 0 for no limit. Default 0.
  - name: counter
    attributes:
      - {name: pad, type: pad}
      - {name: name, type: string}
      - {name: value, type: u64}
  - name: key
    attributes:
      - {name: type, type: u32, enum: key-type}
      - {name: id, type: u32, doc: Not zero. The kernel numbers SVs.}
      - {name: secret, type: binary, checks: {exact-len: 32}}
      - {name: public, type: binary, checks: {exact-len: 32}, doc: Of an onion key.}
      - {name: lifetime, type: u32, doc: Seconds of uptime until it is erased.}
      - {name: floor, type: u32, doc: Expiries at or below it are refused.}
      - {name: ceiling, type: u32, doc: Expiries above it are refused. At most 360 s ahead.}
      - {name: current, type: flag, doc: "The SV that seals new FSes, or the AS key that issues addresses."}
  - name: link-key
    attributes:
      - {name: local-index, type: u32}
      - {name: lifetime, type: u32}
      - {name: current, type: flag, doc: The key that is sent with.}
      - {name: confirmed, type: flag}
  - name: link
    attributes:
      - {name: pad, type: pad}
      - {name: id, type: u32, doc: The number that names this neighbour in an FS.}
      - {name: node-id, type: binary, checks: {exact-len: 16}}
      - {name: endpoint, type: binary, doc: The neighbour's address and port.}
      - {name: local, type: binary, doc: The endpoint that it spoke to.}
      - {name: local-index, type: u32, doc: The receiver field of packets that come in.}
      - {name: remote-index, type: u32, doc: The receiver field of packets that go out.}
      - {name: tx-key, type: binary, checks: {exact-len: 16}}
      - {name: rx-key, type: binary, checks: {exact-len: 16}}
      - {name: lifetime, type: u32, doc: "Of the keys, in seconds of uptime. Default 1200."}
      - {name: small, type: flag, doc: The handshake needed fragments; start with them.}
      - {name: state, type: u32, enum: link-state}
      - {name: cause, type: u32, enum: cause}
      - {name: mtu, type: u32, doc: The largest IP packet that it is sent.}
      - {name: fragmenting, type: u32, enum: fragmenting}
      - {name: rx-cells, type: u64}
      - {name: tx-cells, type: u64}
      - {name: silence, type: u32, doc: Seconds since its last packet.}
      - {name: key, type: nest, nested-attributes: link-key, multi-attr: true}
      - {name: handshake, type: binary, checks: {exact-len: 160}, doc: The start of a handshake packet.}
  - name: session
    attributes:
      - {name: pad, type: pad}
      - {name: id, type: u32, doc: The number that names the session in an FS.}
      - {name: flow, type: u32}
      - {name: token, type: binary, checks: {exact-len: 16}, doc: Names the flow in Noise 1.}
      - {name: identity, type: binary, checks: {exact-len: 32}, doc: The destination's.}
      - {name: port, type: u16}
      - {name: protocol, type: u8, doc: "The socket's HORNET_PROTO_*, but for any pool HORNET_PROTO_CORE."}
      - {name: socket-type, type: u8, doc: "SOCK_DGRAM, SOCK_STREAM, or for a device SOCK_RAW."}
      - {name: uid, type: u32, doc: "The owner of the flow's socket, or of the user namespace it was made in."}
      - {name: source, type: flag, doc: This node is the flow's source.}
      - {name: path-length, type: u8, doc: Absent for the node's default.}
      - {name: path, type: binary, doc: "The explicit path, as identities."}
      - {name: cause, type: u32, enum: cause}
      - {name: reason, type: u32, doc: An enum hornet_reason.}
      - {name: damaged, type: u32, doc: Damaged bodies that either end has seen.}
      - {name: forward-path, type: binary, doc: "The identities of its relays, in the order travelled."}
      - {name: backward-path, type: binary, doc: Likewise.}
      - {name: expiry, type: u32}
      - {name: first-hop, type: binary, checks: {exact-len: 16}, doc: The node id to send to.}
      - {name: tx-key, type: binary, checks: {exact-len: 16}}
      - {name: rx-key, type: binary, checks: {exact-len: 16}}
      - {name: forward-ahdr, type: binary, checks: {exact-len: 336}}
      - {name: backward-ahdr, type: binary, checks: {exact-len: 336}}
      - {name: forward-layers, type: binary, doc: "2 to 7 body keys, first hop first."}
      - {name: backward-layers, type: binary, doc: Likewise.}
      - {name: known, type: flag, doc: The destination already had the flow.}
      - {name: confirmed, type: flag, doc: The way back has been delivered.}
      - {name: current, type: flag, doc: The flow sends on this session.}
      - {name: rx-cells, type: u64}
      - {name: tx-cells, type: u64}
      - {name: cell, type: binary, checks: {exact-len: 1368}, doc: A whole cell.}
      - {name: expected, type: binary, checks: {exact-len: 392}, doc: How a reply will start.}
      - {name: fs-key, type: binary, checks: {exact-len: 16}}
      - {name: fs, type: binary, checks: {exact-len: 32}}
      - {name: tag, type: binary, checks: {exact-len: 16}, doc: "The setup's tag at this hop, or a tunnel's gamma."}
      - {name: point, type: flag, doc: The setup asks this node to be a rendezvous point.}
      - {name: tunnel, type: u32, doc: The id of the tunnel that a hidden session receives through.}
      - {name: handles, type: binary, checks: {exact-len: 32}, doc: "The one to send, then the one to receive."}
      - {name: cookie, type: binary, checks: {exact-len: 16}, doc: By which a point joins two circuits.}
      - {name: echo, type: binary, checks: {exact-len: 16}, doc: A handle that is passed on without work.}
      - {name: work-bits, type: u8, doc: "Of proof of work that an introduction needs, up to 22."}
      - {name: inner, type: binary, checks: {exact-len: 672}, doc: An inner body.}
      - {name: notes, type: binary, doc: "Up to 4 notes of 408 bytes, which say how to reach a service."}
      - {name: paths, type: u8, doc: As the socket option HORNET_PATHS.}
      - {name: weight, type: u32, doc: "In a pool, its share of what this end sends, beside the others' weights."}
      - {name: point-identity, type: binary, checks: {exact-len: 32}, doc: "A hidden session's, at its source."}
      - {name: member, type: nest, nested-attributes: member, multi-attr: true}
      - {name: headers, type: u32, doc: How many more a Core flow would take.}
      - {name: blocks, type: u32, doc: "Likewise, of reply blocks."}
      - {name: prefix, type: binary, checks: {exact-len: 392}, doc: The CHDR and header of a Core cell.}
      - {name: reply-block, type: binary, checks: {exact-len: 424}}
      - {name: payload-keys, type: binary, doc: "Those of 1 to 7 hops, first hop first."}
      - {name: padded, type: flag, doc: The socket has HORNET_OTA_PAD.}
      - {name: certified, type: flag, doc: The socket has HORNET_OTA_CERTIFIED.}
  - name: member
    doc: A session that a pool has already.
    attributes:
      - {name: forward-path, type: binary}
      - {name: backward-path, type: binary}
      - {name: point-identity, type: binary, checks: {exact-len: 32}}
      - {name: failing, type: flag, doc: "It has stopped answering, or has seen damage."}
  - name: peer
    attributes:
      - {name: node-id, type: binary, checks: {exact-len: 16}}
      - {name: endpoint, type: binary, doc: The neighbour's address and circuit port.}
  - name: leg
    attributes:
      - {name: pad, type: pad}
      - {name: transport, type: u32, enum: transport}
      - {name: node-id, type: binary, checks: {exact-len: 16}, doc: "The neighbour's, if there is one."}
      - {name: rx-bodies, type: u64, doc: Bodies that the circuit has taken from this side.}
      - {name: bytes, type: u32, doc: The memory of what is queued on this side.}
  - name: circuit
    attributes:
      - {name: id, type: u32}
      - {name: age, type: u32, doc: Seconds since it opened.}
      - {name: wait, type: u32, doc: Milliseconds that its oldest queued body has waited.}
      - {name: closing, type: flag}
      - {name: previous, type: nest, nested-attributes: leg, doc: "The side toward the source, unless closed."}
      - {name: next, type: nest, nested-attributes: leg, doc: "The side toward the destination, unless closed."}
      - {name: identity, type: binary, checks: {exact-len: 32}, doc: "The destination's, at the source."}
      - {name: port, type: u16, doc: At either end.}
      - {name: uid, type: u32, doc: "At either end, as for a session."}
      - {name: path, type: binary, doc: "The identities of its relays, at the source."}

  - name: device
    doc: |
      Also the IFLA_INFO_DATA of a link of the kind "hornet", which takes uid,
      pool, pool-length, paths and resolver when it is made, and shows the
      middle three. Its links live in the namespace in which it was asked for.
    attributes:
      - {name: id, type: u32}
      - {name: name, type: string}
      - {name: here, type: flag, doc: It is in the namespace of its links.}
      - {name: uid, type: u32, doc: "Whose limits it counts toward; 64 for each user but root. Default root."}
      - {name: pool, type: u32, byte-order: big-endian, doc: Its virtual IPv4 addresses. Default 198.18.0.0.}
      - {name: pool-length, type: u8, doc: 8 to 22. Default 16.}
      - {name: paths, type: u8, doc: "As the socket option HORNET_PATHS, for new flows."}
      - name: resolver
        type: flag
        doc: |
          It gets the queries of the other devices, from the address in its pool
          whose host part is 0x800000 plus their id. Its pool-length must be 8.
      - {name: policy, type: binary, doc: "An exit's, as in its descriptor."}
      - {name: identity, type: binary, checks: {exact-len: 32}}
      - {name: host, type: u8, doc: "The host part of the addresses at which an identity is served, from 2."}
      - {name: address4, type: u32, byte-order: big-endian}
      - {name: address6, type: binary, checks: {exact-len: 16}}
      - name: destination
        type: binary
        checks: {exact-len: 20}
        doc: IP version 1, protocol 1, big-endian port 2, and IPv6 or IPv4-mapped address 16.
      - {name: served, type: binary, doc: The identities that it serves.}
      - {name: exits, type: binary, doc: The identities of the exits that it uses.}
      - {name: mapped, type: u32, doc: How many identities have an address.}
      - {name: clients, type: u32, doc: How many flows come in.}

  - name: ota
    attributes:
      - {name: roles, type: u32, enum: ota-role}
      - {name: locator, type: u32, byte-order: big-endian, doc: "The AS's, or a cover's own."}
      - {name: cover, type: u32, byte-order: big-endian, doc: The locator that the AS hides behind.}
      - {name: issuer, type: u16, doc: The router's number. Default 0.}
      - name: hosts
        type: binary
        doc: An access router's, as 1 to 16 prefixes. Each is a big-endian address 4 and a big-endian mask 4.
      - {name: outside, type: binary, doc: "A border router's, as 1 to 8 interface names of 16 bytes."}
      - {name: tunnel, type: flag, doc: "Put the HID in the outer header, for routers that know only IP."}
      - {name: router, type: u32, byte-order: big-endian, doc: A host's access router.}
      - {name: hid, type: u32, byte-order: big-endian}
      - {name: message, type: binary, doc: A whole message of the access network.}
      - {name: address, type: binary, checks: {exact-len: 36}, doc: A new one for a certificate.}
      - {name: expiry, type: u32, doc: Of that address.}
      - {name: flow, type: u32, doc: Which is also its FID.}
      - {name: token, type: binary, checks: {exact-len: 16}}
      - {name: identity, type: binary, checks: {exact-len: 32}, doc: The listener's.}
      - {name: port, type: u16}
      - {name: uid, type: u32}
      - {name: tx-key, type: binary, checks: {exact-len: 16}}
      - {name: rx-key, type: binary, checks: {exact-len: 16}}
      - {name: addresses, type: binary, doc: "1 to 27 of the peer's, all with one locator."}
      - {name: known, type: flag, doc: The listener already had the flow.}
      - {name: padded, type: flag}
      - {name: certified, type: flag, doc: "The source showed a certificate, which the listener believed."}
      - {name: source, type: flag, doc: This node is the flow's source.}
      - {name: per-flow, type: flag, doc: This end sends with HORNET_OTA_PER_FLOW.}
      - {name: up, type: flag, doc: "It has keys, and its peer supplies addresses."}
      - {name: pool, type: u32, doc: How many of the peer's addresses it has.}
      - {name: error, type: u32, doc: "An enum hornet_reason, for an error that came since the last supply."}
      - {name: mtu, type: u32, doc: What that error gave.}

  - name: socket
    attributes:
      - {name: pad, type: pad}
      - {name: inode, type: u64}
      - {name: uid, type: u32, doc: "Who made or accepted it, as the asker's user namespace knows them."}
      - {name: type, type: u8, doc: SOCK_DGRAM or SOCK_STREAM.}
      - {name: protocol, type: u8, doc: Its HORNET_PROTO_*.}
      - {name: state, type: u32, enum: socket-state}
      - {name: local, type: binary, checks: {exact-len: 40}, doc: A struct sockaddr_hornet.}
      - {name: peer, type: binary, checks: {exact-len: 40}, doc: "Likewise, if it has or is calling one."}
      - name: rx-queue
        type: u32
        doc: A stream's unread bytes, the memory of unread datagrams, or the streams that wait for accept.
      - name: tx-queue
        type: u32
        doc: A stream's unsent bytes, the memory of unsent datagrams, or the size of the backlog.

operations:
  list:
    - name: node-get
      doc: Open to everyone. node-id and the counts need privilege.
      attribute-set: node
      do:
        reply:
          attributes: [family, backend, running, daemon, port, listen4, listen6, relay, server, node-id,
                       identity, cell-rate, setup-rate, max-links, lanes, time, uptime, time-offset,
                       uptime-offset, correction, links, flows, sessions, filter-bytes, streams,
                       circuit-port, max-circuits, neighbour-circuits, dedicated-circuits, circuit-memory,
                       neighbour-memory, circuits, circuit-bytes, circuit-peak, core-rate, locked,
                       bandwidth]
    - name: node-set
      doc: Start the node, or change it. What is absent stays as it is; a refusal changes nothing.
      attribute-set: node
      do:
        request:
          attributes: [port, listen4, listen6, relay, server, node-id, identity, serve-uids, serve-gids,
                       cell-rate, setup-rate, max-links, lanes, streams, circuit-port, max-circuits,
                       neighbour-circuits, dedicated-circuits, circuit-memory, neighbour-memory, core-rate,
                       bandwidth]
    - name: node-del
      doc: Stop the node and erase its keys. Its sockets fail with ENETDOWN.
      attribute-set: node
      do: {}
    - name: node-ntf
      doc: A notice that the node or its clock was changed or, without running, stopped.
      notify: node-get
    - name: clock-set
      doc: Skew the node's clock, for tests, or set its correction.
      attribute-set: node
      do:
        request:
          attributes: [step, advance, correction]
    - name: subscribe
      doc: |
        Send these events, and no others, to the listener or else to this socket,
        until it closes. At most 16 sockets.
      attribute-set: node
      do:
        request:
          attributes: [events, listener]
    - name: counter-get
      doc: The node's counters. Those that start with "drop_" count packets, cells or messages that were lost.
      attribute-set: counter
      dump:
        reply:
          attributes: [name, value]

    - name: key-set
      doc: |
        For an SV, make it the current one and the current one the previous;
        without a secret the kernel makes one, as it does every 10 minutes.
        For an onion key, add it (id, secret, lifetime, floor and ceiling; at
        most 8; EEXIST), or without a secret raise its ceiling and perhaps set
        its lifetime (ENOENT). An AS key takes an id, which is its day, and a
        secret. The day must be yesterday, today or tomorrow (ERANGE), and the
        kernel erases the key when it no longer is. A cover key takes a secret
        and, as its id, the other party's locator as a number; at most 64 (ENOSPC).
        Either replaces one with the same id.
      attribute-set: key
      do:
        request:
          attributes: [type, id, secret, lifetime, floor, ceiling]
    - name: key-del
      doc: Erase a key that is no SV.
      attribute-set: key
      do:
        request:
          attributes: [type, id]
    - name: key-get
      doc: All but the keys of links and flows.
      attribute-set: key
      dump:
        reply:
          attributes: [type, id, public, lifetime, floor, ceiling, current]

    - name: link-set
      doc: |
        Add keys to a link, making the link if needed. With an endpoint, as
        the initiator, they are used at once. Without one, as the responder,
        they are used once a packet has arrived under them, and erased after
        10 s if none does. EEXIST if the local index is taken.
      attribute-set: link
      do:
        request:
          attributes: [node-id, endpoint, local-index, remote-index, tx-key, rx-key, lifetime, small]
        reply:
          attributes: [id]
    - name: link-del
      doc: Erase a link's keys and drop the cells that wait for it. Its id is kept for a while.
      attribute-set: link
      do:
        request:
          attributes: [node-id]
    - name: link-get
      doc: One link, or all.
      attribute-set: link
      do:
        request:
          attributes: [node-id]
        reply: &link-reply
          attributes: [id, node-id, endpoint, state, mtu, fragmenting, rx-cells, tx-cells, silence, key]
      dump:
        reply: *link-reply
    - name: link-ntf
      doc: A notice that a link's state changed.
      notify: link-get
    - name: link-request-ntf
      doc: A request for a handshake. It repeats every second while it stands.
      attribute-set: link
      event:
        attributes: [node-id, cause]
    - name: handshake-ntf
      doc: A handshake packet arrived.
      attribute-set: link
      event:
        attributes: [endpoint, local, handshake]
    - name: handshake-send
      doc: Pad a handshake to a packet and send it, in fragments if its flags say so.
      attribute-set: link
      do:
        request:
          attributes: [endpoint, local, handshake]

    - name: flow-request-ntf
      doc: |
        A request for a session. It repeats every second until session-new or
        flow-fail; a flow that has been without a working session for 30 s
        fails by itself. The paths and the damage are those of the flow's
        newest session, if it had one. A stream's flow lasts until its circuit
        is accepted; if a circuit fails to open, it asks again with the cause
        silent and that circuit's forward path. A pool asks for one session at a
        time, with the cause renew while it has one that works, and gives its
        members instead of paths and damage. A flow that wants a path for each
        packet says how many headers and blocks it would take, and asks whenever
        it is short of them; only to a hidden service does it take sessions. A
        flow of HORNET_PROTO_OTA asks for ota-connect instead.
      attribute-set: session
      event:
        attributes: [flow, token, identity, port, protocol, socket-type, uid, path-length, path, cause,
                     damaged, forward-path, backward-path, notes, paths, member, headers, blocks,
                     padded, certified]
    - name: flow-fail
      doc: |
        Say that a request cannot be met. The flow ends and its socket gets the
        error, unless it still has a working session; then it asks again in 5 s.
      attribute-set: session
      do:
        request:
          attributes: [flow, reason]
    - name: flow-fail-ntf
      doc: A notice that a flow failed.
      attribute-set: session
      event:
        attributes: [flow, identity, port, uid, reason]
    - name: reply-expect
      doc: |
        As a source, get a session id and the FS that delivers to it, and wait
        30 s for one setup cell that starts as expected. At most 4096 at a time.
      attribute-set: session
      do:
        request:
          attributes: [expected, fs-key, expiry]
        reply:
          attributes: [id, fs]
    - name: reply-ntf
      doc: A request to finish a setup, with the reply as it arrived.
      attribute-set: session
      event:
        attributes: [id, cell]
    - name: setup-send
      doc: Send a setup cell to a neighbour, asking for a link if there is none.
      attribute-set: session
      do:
        request:
          attributes: [first-hop, cell]
    - name: setup-ntf
      doc: |
        A request to answer a setup as its destination. The cell has this node's
        FS, for session id, in its FS payload, and its Sphinx payload is open.
      attribute-set: session
      event:
        attributes: [id, expiry, tag, cell, point]
    - name: session-new
      doc: |
        As a source, give a flow a session. ENOENT if the flow has ended. For a
        stream this opens a circuit: the forward AHDR is an opening's, the
        forward layers are circuit keys, and what is backward goes unused.
        With handles the path ends at a point: the id is that of a tunnel, which
        ends with the session, and the backward AHDR is the service's inner one.
        A stream through a point has a cookie instead.
      attribute-set: session
      do:
        request:
          attributes: [id, flow, expiry, first-hop, tx-key, rx-key, forward-ahdr, backward-ahdr,
                       forward-layers, backward-layers, forward-path, backward-path, known, handles, cookie,
                       point-identity]
    - name: session-accept
      doc: |
        As a destination, add a session to the token's flow, or to a new flow of
        the socket that serves the port. ECONNREFUSED if none does, ENOBUFS at a
        limit, EPROTONOSUPPORT for another protocol or socket type. For a stream,
        wait 30 s for its circuit, with at most 4096 others; the flow is then 0.
        For a hidden service give handles and all the attributes after it, and
        otherwise none of them: the forward ones are the tunnel's, and the backward
        AHDR is the client's inner one. A stream then waits for session-join.
      attribute-set: session
      do:
        request:
          attributes: [id, token, identity, port, protocol, socket-type, expiry, first-hop, tx-key, rx-key,
                       handles, tunnel, cookie, forward-ahdr, backward-ahdr, forward-layers]
        reply:
          attributes: [flow, known]
    - name: session-get
      doc: All sessions that end at this node.
      attribute-set: session
      dump:
        reply:
          attributes: [id, flow, identity, port, uid, source, expiry, damaged, forward-path, backward-path,
                       confirmed, current, rx-cells, tx-cells, tunnel, weight, point-identity]
    - name: session-ntf
      doc: A notice that a session was added.
      notify: session-get

    - name: peer-set
      doc: |
        Give the circuits to a neighbour dedicated connections, and take such
        connections from its address. They need the node's circuit-port, and
        pass only inside ESP in transport mode. At most 65536 peers. EEXIST if
        another has the address. A change aborts the peer's dedicated circuits.
      attribute-set: peer
      do:
        request:
          attributes: [node-id, endpoint]
    - name: peer-del
      doc: Abort a neighbour's dedicated circuits, and let later ones share. ENOENT if it is no peer.
      attribute-set: peer
      do:
        request:
          attributes: [node-id]
    - name: peer-get
      doc: All peers.
      attribute-set: peer
      dump:
        reply:
          attributes: [node-id, endpoint]
    - name: circuit-get
      doc: All circuits that pass or end at this node.
      attribute-set: circuit
      dump:
        reply:
          attributes: [id, age, wait, closing, previous, next, identity, port, uid, path]
    - name: circuit-del
      doc: Abort a circuit. ENOENT if there is none.
      attribute-set: circuit
      do:
        request:
          attributes: [id]

    - name: tunnel-set
      doc: |
        Receive through a rendezvous point, under an id from reply-expect, until
        the expiry. At most 65536. With no more than id and work-bits, set the
        work-bits of one that exists (ENOENT).
      attribute-set: session
      do:
        request:
          attributes: [id, expiry, backward-layers, tag, echo, work-bits]
    - name: tunnel-del
      doc: Erase a tunnel. ENOENT if there is none.
      attribute-set: session
      do:
        request:
          attributes: [id]
    - name: introduction-ntf
      doc: |
        A request to handle an inner body whose handle is zero or the tunnel's
        echo. The id is free for session-accept. At most 2000 a second, shared
        fairly among tunnels, and between each one's introductions and echoes.
      attribute-set: session
      event:
        attributes: [id, tunnel, inner]
    - name: cell-send
      doc: As setup-send, for a data cell.
      attribute-set: session
      do:
        request:
          attributes: [first-hop, cell]
    - name: session-join
      doc: |
        As a hidden service, open a circuit to the point for a stream that
        session-accept took, and give it to the listener. ENOENT if none waits,
        ECONNREFUSED if the listener or the service has gone.
      attribute-set: session
      do:
        request:
          attributes: [id, first-hop, forward-ahdr, forward-layers, forward-path]
    - name: service-set
      doc: |
        Let sockets serve a hidden identity, or change it. The uid may, besides
        those who may serve the node's. Its flows pass the notes on to their
        sources. At most 256.
      attribute-set: session
      do:
        request:
          attributes: [identity, uid, notes]
    - name: service-del
      doc: Forget a hidden identity, and end its flows. Its sockets and streams stay. ENOENT if there is none.
      attribute-set: session
      do:
        request:
          attributes: [identity]
    - name: service-get
      doc: All hidden identities.
      attribute-set: session
      dump:
        reply:
          attributes: [identity, uid]

    - name: device-get
      doc: One of the devices whose links live here, or all. ENODEV if there is none.
      attribute-set: device
      do:
        request:
          attributes: [id]
        reply: &device-reply
          attributes: [id, name, here, uid, pool, pool-length, paths, resolver, policy, served, exits, mapped,
                       clients]
      dump:
        reply: *device-reply

    - name: device-set
      doc: |
        Change a device. A new pool ends its flows and mappings. With a policy it
        is the node's exit, and with an empty one it no longer is.
      attribute-set: device
      do:
        request:
          attributes: [id, pool, pool-length, paths, policy]

    - name: device-serve
      doc: |
        Deliver IP packets for one of the node's identities to a device or, with
        host 0, stop. At most 64. Any other device comes before the resolver.
      attribute-set: device
      do:
        request:
          attributes: [id, identity, host]

    - name: device-map
      doc: |
        Give an identity its virtual addresses on a device. Past 1024, the least
        recently used without a flow gives way. EEXIST if its IPv6 address is taken.
      attribute-set: device
      do:
        request:
          attributes: [id, identity]
        reply:
          attributes: [address4, address6]

    - name: exit-request-ntf
      doc: A request for an exit that allows a destination. A device has one at a time, and 20 a second.
      attribute-set: device
      event:
        attributes: [id, destination]

    - name: exit-set
      doc: |
        Answer that with an exit and its policy, or with neither if there is none.
        Past 8, the least recently used gives way.
      attribute-set: device
      do:
        request:
          attributes: [id, destination, identity, policy]

    - name: header-add
      doc: |
        Give a Core flow the way there for one cell. It is used only while its
        expiry is over 90 s ahead. If the flow wants none, its oldest gives way.
        ENOENT if the flow has ended, EINVAL if it takes sessions.
      attribute-set: session
      do:
        request:
          attributes: [flow, expiry, first-hop, prefix, payload-keys]
        reply: &wanted
          attributes: [headers, blocks]

    - name: block-add
      doc: Likewise, the way back for one reply.
      attribute-set: session
      do:
        request:
          attributes: [flow, expiry, reply-block, expected, payload-keys]
        reply: *wanted

    - name: ota-set
      doc: |
        Replace all settings for one-time addresses. With no roles the node closes
        their ports, and forgets the AS keys and cover keys. A host needs router.
        The others need locator, an access router hosts, and a border router outside.
      attribute-set: ota
      do:
        request:
          attributes: &ota-settings [roles, locator, cover, issuer, hosts, outside, tunnel, router]

    - name: ota-get
      doc: Those settings.
      attribute-set: ota
      do:
        reply:
          attributes: *ota-settings

    - name: ota-send
      doc: |
        Send a message from a host to its router, or from an access router to the
        host with this hid. EHOSTUNREACH while there is no SA for it.
      attribute-set: ota
      do:
        request:
          attributes: [message, hid]

    - name: ota-message-ntf
      doc: |
        A request, with a message for the daemon. On a host that is a certificate,
        addresses whose tag has the purpose 0, or a packet with 1024 bytes of payload:
        for FID 0, or for a flow that waits for ota-connect and cannot open it. On an
        access router it is a request for a certificate, with the other attributes.
      attribute-set: ota
      event:
        attributes: [message, hid, address, expiry]

    - name: ota-connect
      doc: Give a flow that asked the outcome of its handshake. ENOENT if it has ended.
      attribute-set: ota
      do:
        request:
          attributes: [flow, tx-key, rx-key, addresses, known, padded]

    - name: ota-accept
      doc: |
        Offer keys to the incoming flow with this token, which is made if need be.
        ECONNREFUSED if nothing serves the port, EACCES if that needs a certificate.
      attribute-set: ota
      do:
        request:
          attributes: [token, identity, port, tx-key, rx-key, addresses, padded, certified]
        reply:
          attributes: [flow, known, padded]

    - name: ota-flow-get
      doc: The flows with one-time addresses. locator is the peer's.
      attribute-set: ota
      dump:
        reply:
          attributes: [flow, identity, port, uid, source, locator, padded, certified, per-flow, up, pool,
                       error, mtu]

    - name: node-lock
      doc: |
        Stop any node as node-del does, make the devices serve nothing, pin the
        module, and lock this namespace until reboot. This socket becomes the
        owner, and starts a new node with node-set. Others get only node-get,
        which has no counts. When the owner closes, its subscriptions end and
        nobody takes its place.

        The owner too is refused session-get, circuit-get, circuit-del,
        ota-flow-get, socket-get, the commands on peers, a circuit-port, an SV with a
        secret, step, advance, and a correction of over an hour or of a relay or server.
        There is no session-ntf or link-ntf. link-get gives only node-id, state
        and key, and as a dump only the node-id of links with keys. device-get
        lacks exits, mapped and clients. counter-get gives cells_relayed,
        bodies_relayed, setups_relayed, setups_delivered, drop_expiry,
        drop_expired and drop_onion_key. Nobody can make a resolver.
      attribute-set: node
      do: {}

    - name: socket-get
      doc: |
        The namespace's open AF_HORNET sockets, also those of a node that was stopped.
        Without privilege, only those whose uid is the effective one of whoever
        opened this socket. One that is open throughout the dump comes exactly once.
      attribute-set: socket
      dump:
        reply:
          attributes: [inode, uid, type, protocol, state, local, peer, rx-queue, tx-queue]
