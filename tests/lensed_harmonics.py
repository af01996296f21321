from cmblenslike.maps.lensing import LensedSky


def lens(unlensed, phi, *, threads, **options):
    return LensedSky.from_unlensed(unlensed, phi, threads=threads, **options).harmonics(
        threads=threads
    )
