"""How one request's object is marked, and matched to the request."""

import unittest

from heat_fixes.kinds import markers, neutron, octavia


class Markers(unittest.TestCase):
    def test_only_equivalent_spellings_of_a_field_match(self):
        for key, ours, theirs, same in (
            ('protocol', 'icmpv6', 'ipv6-icmp', True),
            ('protocol', 'tcp', 'udp', False),
            ('remote_ip_prefix', '10.0.0.1', '10.0.0.1/32', True),
            ('remote_ip_prefix', None, '10.0.0.1/32', False),
            ('port_range_min', '22', 22, True),
            ('name', 'a', 'A', False),
        ):
            self.assertEqual(same, markers.matches({key: theirs}, {key: ours}))

    def test_a_marked_description_stays_within_255_characters(self):
        for kind in (neutron.NETWORK, octavia.POOL):
            fields = {'name': 'n', 'description': 'x' * 255}
            marker = markers.identify(kind, fields, 'token', '', '').marker
            self.assertEqual(255, len(marker['description']))
            self.assertTrue(marker['description'].endswith('token'))
