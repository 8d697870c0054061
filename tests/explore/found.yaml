# Histories that have failed, each as short as it can be, and named for its
# right result. With must_finish, a fault is no reason for an operation to fail.

a reset on a backup is resent, as in stock Heat:
- {do: create, parts: {a: {shape: volume, policy: Snapshot}}}
- {do: delete}
- {fault: reset, at: cinder POST /backups}

a reset on the validation of a remote stack is resent:
- {do: create, parts: {a: {shape: volume, wrap: remote}}}
- {fault: reset, at: heat POST /validate}

a resize goes on after its reply is lost:
- {do: create, parts: {a: {shape: server}}, must_finish: true}
- {do: update, parts: {a: {flavor: small}}}
- {fault: lost reply, at: nova POST /servers/ID/action}

a resume goes on after a reset:
- {do: create, parts: {a: {shape: server}}}
- {do: suspend}
- {do: resume}
- {fault: reset, at: nova POST /servers/ID/action}

a network is not added twice after its reply is lost:
- {do: create, parts: {a: {shape: server}}}
- {do: update, parts: {a: {nic: network}}}
- {fault: lost reply, at: nova POST /servers/ID/os-interface}

a volume becomes read-only after an unreadable reply:
- {do: create, parts: {a: {shape: volume, read_only: true}}, must_finish: true}
- {fault: maintenance page, at: cinder POST /volumes/ID/action, seconds: 20}

a resumed resize is confirmed once:
- {do: create, parts: {a: {shape: server}}, must_finish: true}
- {do: update, parts: {a: {flavor: small}}}
- {fault: death, at: nova POST /servers/ID/action}

a late detach does not undo the attach after a resize:
- {do: create, parts: {a: {shape: server, data: attached}}}
- {do: update, parts: {a: {size: 2, read_only: true}}}
- {fault: late after 504, at: nova DELETE /servers/ID/os-volume_attachments/ID, seconds: 40}

a marker goes once its service is back:
- {do: create, parts: {a: {shape: volume}}}
- {fault: own 500, at: cinder DELETE /volumes/ID/metadata/heat_fixes_resource, seconds: 68}

a trust goes once Keystone is back:
- {do: create, parts: {a: {shape: volume}}}
- {do: delete}
- {fault: own 500, at: keystone DELETE /OS-TRUST/trusts/ID, seconds: 68}

a change of a group's own rules leaves a rule resource:
- {do: create, parts: {a: {shape: security, inline: udp, rule: 443}}}
- {do: update, parts: {a: {inline: icmp}}}

a server keeps its network when its port resource is dropped:
- {do: create, parts: {a: {shape: server, nic: two}}}
- {do: update, parts: {a: {nic: network}}}

a rollback keeps an object whose delete had failed:
- {do: create, parts: {a: {shape: volume}, b: {shape: network}}}
- {do: update, parts: {b: null}, rollback: true}
- {fault: outage, at: neutron DELETE /subnets/ID, seconds: 400}

a hook on a suspended resource can be cleared:
- {do: create, parts: {a: {shape: volume, hook: pre-delete}}}
- {do: suspend}

an engine that wakes does not fail a finished update:
- {do: create, parts: {a: {shape: server}}, must_finish: true}
- {do: update, parts: {a: {user_data: d}}}
- {fault: pause, at: write 13, seconds: 260}

an engine that wakes makes no second replacement:
- {do: create, parts: {a: {shape: balancer, member: 80}}, must_finish: true}
- {do: update, parts: {a: {member: 8080}}}
- {fault: pause, at: write 23, seconds: 260}

an engine that is paused as a create starts makes nothing twice:
- {do: create, parts: {a: {shape: network}}, must_finish: true}
- {fault: pause, at: write 9, seconds: 260}

an engine that is paused as it takes a lock is fenced:
- {do: create, parts: {a: {shape: server, data: attached, nic: port, floating: direct, name: plain}}}
- {fault: pause, at: write 42, seconds: 260}

a nested stack's project goes with its root:
- {do: create, parts: {a: {shape: network, wrap: nested}}}
- {fault: own 500, at: keystone POST /projects, seconds: 68}
- {do: update}

a subnet is not lost with a network that is replaced under its name:
- {do: create, parts: {a: {shape: network, name: cjk, refer: by name}}, legacy: true}
- {do: update, parts: {a: {provider: true}}}

a late detach does not undo a rollback's attach:
- {do: create, parts: {a: {shape: server, data: attached elsewhere}}}
- {do: update, parts: {a: {data: mapped}}, rollback: true}
- {fault: late after 504, at: nova DELETE /servers/ID/os-volume_attachments/ID, seconds: 40}

a legacy create in which the engine died is reported:
- {do: create, parts: {a: {shape: network, pool: true}}, legacy: true}
- {fault: death, at: neutron POST /subnetpools}

a legacy update keeps a key pair's replacement:
- {do: create, parts: {a: {shape: server, key: true}}, legacy: true}
- {do: mark unhealthy, of: a_key}
- {do: update}

a hook on a replaced resource can be cleared:
- {do: create, parts: {a: {shape: server, hook: pre-delete}}}
- {do: update, parts: {a: {typo: zone}}}

a traversal does not cancel its own nested update:
- {do: create, parts: {a: {shape: server, nic: port, group: true, wrap: nested}}, rollback: true}
- {do: go back, at: nova POST /servers, rollback: true}

a user's server is kept, minutes after an empty reply to a create:
- {do: create, parts: {a: {shape: server}}}
- {fault: empty reply, at: nova POST /servers}
- {do: make lookalike, of: server}

a backup that a dying engine asked for is reported:
- {do: create, parts: {a: {shape: volume}}}
- {do: snapshot}
- {fault: death, at: cinder POST /backups}

a rollback makes again what the update had deleted:
- {do: create, parts: {a: {shape: network, pool: true}}}
- {do: update, parts: {a: {typo: sibling, pool: null}}, rollback: true}

a delete that overtakes a rollback does not forget the new server:
- {do: create, parts: {a: {shape: server, data: attached elsewhere, nic: address, user_data: b, name: cyrillic, refer: by ID}}}
- {do: update, parts: {a: {user_data: d, typo: sibling}}, rollback: true, engines: two}
- {do: delete, at: nova DELETE /servers/ID}

a Snapshot policy lets a server that has gone be deleted:
- {do: create, parts: {a: {shape: server, data: attached, policy: Snapshot}}}
- {do: break by hand, of: a_server}

a retained resource's lost create is reported:
- {do: create, parts: {a: {shape: volume, policy: Retain}}, rollback: true}
- {fault: '504', at: cinder POST /volumes}
- {fault: maintenance page, at: cinder GET /volumes/detail, seconds: 400}

a new server waits for its volume's detach from another:
- {do: create, parts: {a: {shape: server, data: attached elsewhere}}, must_finish: true}
- {do: update, parts: {a: {data: mapped}}}
- {fault: reset, at: nova DELETE /servers/ID/os-volume_attachments/ID}

a server that is checked twice is prepared for its replace once:
- {do: create, parts: {a: {shape: server, data: attached, nic: port, metadata: other, deployment: DELETE, wrap: group, hook: pre-delete}}}
- {do: update, at: nova GET /flavors, parts: {a: {data: mapped}}, rollback: true}

a delete finds the image whose reply was lost:
- {do: create, parts: {a: {shape: server, policy: Snapshot}}, must_finish: true}
- {do: delete}
- {fault: late after 504, seconds: 40, at: nova POST /servers/ID/action}

a resize outlasts Nova's errors from before it is sent:
- {do: create, parts: {a: {shape: server}}, must_finish: true}
- {do: update, parts: {a: {flavor: small}}}
- {fault: own 500, seconds: 30, at: nova GET /servers/ID/os-instance-actions}

a pause between leaves needs no database:
- {do: create, parts: {a: {shape: server}}, must_finish: true}
- {do: update, parts: {a: {flavor: small}}}
- {fault: database away, seconds: 45, at: write 9}

a VPC's router is not assumed gone:
- {do: create, parts: {a: {shape: vpc}}}
- {do: delete}
- {fault: maintenance page, at: neutron GET /networks/ID, seconds: 400}

a nested stack is checked twice as it is deleted:
- {do: create, parts: {a: {shape: security, rule: 443, port: true, wrap: group}, b: {shape: volume, wrap: nested}}}
- {do: update, parts: {c: {shape: security, rule: remote, wrap: last}, a: {port: null}}}
- {do: update, at: neutron POST /security-groups, parts: {b: null}}

a worker that waited for a lock keeps the ID that its holder stored:
- {do: create, parts: {a: {shape: network, server: true, pool: true, name: plain}}}
- {fault: lost reply, at: neutron POST /subnetpools}
- {do: update, at: neutron PUT /networks/ID, parts: {a: {name: symbols}}}

a worker that waited for a lock does not delete again:
- {do: create, parts: {a: {shape: server, name: symbols}}}
- {do: update, parts: {a: {user_data: d, typo: sibling}}}
- {do: update, at: nova PUT /servers/ID, parts: {a: {typo: null}}}

a rollback overtakes a replace that has taken no port yet:
- {do: create, parts: {a: {shape: server, data: attached elsewhere, nic: subnet}}}
- {do: update, parts: {a: {user_data: b, typo: size}}, rollback: true}

a remote stack that a failed update deleted is made again:
- {do: create, parts: {a: {shape: security, typo: sibling}, b: {shape: network, wrap: remote}}}
- {do: update, parts: {b: null}}
- {do: go back, parts: {a: null}, rollback: true}

a rollback is not held up by a replacement that was dropped:
- {do: create, parts: {a: {shape: server, nic: subnet}}}
- {do: update, parts: {a: {key: true}}}
- {do: update, at: nova GET /flavors/tiny, parts: {a: {typo: zone}}, rollback: true}

a VPC's subnet is on its router once, after a resume:
- {do: create, parts: {a: {shape: vpc}}, must_finish: true}
- {fault: death, at: neutron PUT /routers/ID/add_router_interface}

a resource that was deleted and put back is made once:
- {do: create, parts: {a: {shape: network, wrap: group}, b: {shape: vpc}}}
- {do: update, parts: {b: null}}
- {do: go back, at: neutron DELETE /subnets/ID, parts: {a: null}}

a nested subnet does not go with the network that its name once meant:
- {do: create, parts: {a: {shape: network, provider: true, refer: by name, wrap: last, name: plain}}}
- {do: update, parts: {a: {provider: null}}}

a failed delete of any type keeps its object:
- {do: create, parts: {}}
- {do: update, parts: {b: {shape: network, pool: true}}}
- {do: cancel, at: neutron POST /networks}
- {fault: own 500, at: neutron DELETE /subnetpools/ID, seconds: 68}
- {do: update, parts: {}}

a replaced port does not stand for its network:
- {do: create, parts: {a: {shape: server, nic: two}}}
- {do: mark unhealthy, of: a_port}
- {do: update, parts: {}}

an attach does not wait while its volume goes with a server:
- {do: create, parts: {a: {shape: server, data: mapped, delete_on_termination: true}}}
- {do: update, parts: {a: {data: attached elsewhere, typo: sibling}}}

an unfinished snapshot's image is all that remains of its server:
- {do: create, parts: {a: {shape: server, data: attached elsewhere, policy: Snapshot}}}
- {do: snapshot}
- {fault: death, at: 'nova POST /servers/ID/action #2'}

a server's last image is asked for again while Glance is in trouble:
- {do: create, parts: {a: {shape: server, policy: Snapshot}}}
- {do: delete}
- {fault: own 500, at: glance GET /images, seconds: 100}
- {fault: reset, at: nova POST /servers/ID/action}

a second legacy delete erases no server that lacks its image:
- {do: create, parts: {a: {shape: server, policy: Snapshot}}, legacy: true}
- {do: update, parts: {a: {user_data: b, typo: sibling}}}
- {do: delete}
- {fault: own 500, at: nova DELETE /servers/ID, seconds: 400}

without hangs, a death in a delete's last call leaves it complete:
- {do: create, parts: {a: {shape: volume}}, features_off: [hangs]}
- {do: delete}
- {fault: death, at: keystone DELETE /projects/ID}

without resume, a death in a delete's last call leaves it complete:
- {do: create, parts: {a: {shape: volume}}, features_off: [resume]}
- {do: delete}
- {fault: death, at: keystone DELETE /projects/ID}

without updates, a rollback keeps an object whose delete had failed:
- {do: create, parts: {a: {shape: volume}, b: {shape: network}}, features_off: [updates]}
- {do: update, parts: {b: null}, rollback: true}
- {fault: outage, at: neutron DELETE /subnets/ID, seconds: 400}

a server's delete that Nova has lost is sent again:
- {do: create, parts: {a: {shape: server}}, must_finish: true}
- {do: delete}
- {fault: deletes ignored}

a colleague's application deletes a stack:
- {do: create, parts: {a: {shape: volume, wrap: nested}}}
- {do: delete, as: "colleague's application"}

a stack is deleted after the encryption key has changed:
- {do: create, parts: {a: {shape: server, deployment: DELETE}}}
- {do: delete, as: new key}

a stack is deleted after the write of an unlock has failed:
- {do: create, parts: {a: {shape: volume}}}
- {fault: unlock fails, number: 1}

a volume that Cinder keeps for a deleted server is deleted:
- {do: create, parts: {a: {shape: volume}}}
- {do: reserve by hand, of: a_volume}

a retype that Cinder drops is no success:
- {do: create, parts: {a: {shape: volume, policy: Snapshot}}}
- {do: update, parts: {a: {typo: type}}}

a renamed association stays bound:
- {do: create, parts: {a: {shape: server, floating: associated}}}
- {do: update, parts: {a: {floating: associated anew}}}

a network is added once after a 504:
- {do: create, parts: {a: {shape: server, nic: network}}}
- {do: update, parts: {a: {nic: twice}}}
- {fault: '504', at: nova POST /servers/ID/os-interface}
- {do: update, parts: {}}
