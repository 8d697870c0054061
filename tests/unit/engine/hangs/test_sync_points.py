"""The keys of a sync point are parsed once."""

from heat.engine import sync_point

from tests.unit.cases import EngineCase


class SyncPointKeys(EngineCase):
    def test_a_key_survives_cpythons_race_and_is_parsed_once(self):
        data = {'input_data': {'tuple:(987654, True)': None}}
        effects = [SystemError(), (987654, True)]
        self.patchobject(sync_point.ast, 'literal_eval', side_effect=effects)
        for _ in range(2):
            parsed = sync_point.deserialize_input_data(data)
            self.assertEqual({(987654, True): None}, parsed)
