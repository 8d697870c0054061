"""Glance, as far as looking an image up and deleting it."""

from tests.fake.service import Refusal, Service, route


class Glance(Service):
    prefix = '/v2'
    kinds = {'images': 'image'}

    def __init__(self, cloud):
        super().__init__(cloud)
        self.add('image', name='tiny', status='active', min_ram=0, min_disk=0)

    def error(self, status, message):
        return f'<html><h1>{status}</h1>{message}</html>'

    @route('GET ')
    def version(self, request):
        raise Refusal(404, 'The resource could not be found.')

    @route('GET /images')
    def images(self, request):
        images = self.listing(request, 'image')
        return 200, {'images': images, 'first': '/v2/images'}

    @route('GET /images/{}')
    def image(self, request, image_id):
        return 200, self.get(request, 'image', image_id)

    @route('GET /schemas/image')
    def schema(self, request):
        return 200, {'name': 'image', 'properties': {}}
