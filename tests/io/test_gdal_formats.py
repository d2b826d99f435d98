"""VRT, ENVI, NetCDF and the rest of GDAL's rasters; and that none of them reaches the network or runs code."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray
from helpers import error, grey, halves, listing, load, save
from rasters import PLACE, assert_reads, raster

from segtool.io.offline import environment

TRUTH = halves(32, 48)
BANDS = np.array([grey(TRUTH, seed) for seed in range(3)])


def vrt(path, *sources, band=""):
    parts = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename><SourceBand>1</SourceBand>'
        f'<SrcRect xOff="0" yOff="0" xSize="48" ySize="32"/><DstRect xOff="{48 * n}" yOff="0" xSize="48" ySize="32"/>'
        "</SimpleSource>"
        for n, source in enumerate(sources)
    )
    kind = ' subClass="VRTDerivedRasterBand"' * bool(band)
    Path(path).write_text(
        f'<VRTDataset rasterXSize="{48 * len(sources)}" rasterYSize="32"><GeoTransform>5,1,0,9,0,-1</GeoTransform>'
        f'<Metadata><MDI key="licence">https://example.org/terms</MDI></Metadata>'
        f'<VRTRasterBand dataType="Byte" band="1"{kind}>{band}{parts}</VRTRasterBand></VRTDataset>'
    )
    return Path(path)


@pytest.mark.parametrize(
    ("name", "driver", "bands"),
    [("a.dat", "ENVI", 3), ("a", "ENVI", 3), ("a.img", "HFA", 3), ("a.bil", "EHdr", 3), ("a.asc", "AAIGrid", 1)],
)
def test_other_rasters_are_found_and_keep_their_place(cli, name, driver, bands):
    assert_reads(raster(f"in/{name}", BANDS[:bands], driver=driver), BANDS[:bands].squeeze())
    cli("wavelet-em in -k 2 -o out --write labels")
    assert listing("out") == ["a.labels.tif"]
    with rasterio.open("out/a.labels.tif") as result:
        assert (result.transform, result.crs.to_epsg()) == (PLACE, 32633)


def test_an_envi_header_stands_for_its_data():
    raster("a.bsq", BANDS, driver="ENVI", tags={"descriptions": ("x", "y", "z")})
    assert assert_reads("a.hdr", BANDS).scene.band_names == ("x", "y", "z")


def test_a_mosaic_notices_a_changed_or_missing_tile(cli):
    raster("1.tif", BANDS[0]), raster("2.tif", BANDS[1])
    assert_reads(vrt("a.vrt", "1.tif", "2.tif"), np.hstack(BANDS[:2]))
    cli("wavelet-em a.vrt -k 2 -o out")
    raster("2.tif", BANDS[2])
    assert "1 segmented" in cli("wavelet-em a.vrt -k 2 -o out --resume")
    Path("2.tif").unlink()
    assert "names 2.tif" in cli("wavelet-em a.vrt -k 2 -o out", status=1)


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_netcdf_variables_are_bands_and_time_is_frames(cli):
    values = np.where(BANDS[0, 0, 0] == BANDS, np.nan, BANDS)
    places = {"time": [0.0, 1, 2], "lat": 60 - 0.1 * np.arange(32), "lon": 10 + 0.1 * np.arange(48)}
    data = xarray.Dataset({"red": (list(places), values), "nir": (list(places), values * 2)}, places)
    data.lat.attrs["units"], data.lon.attrs["units"] = "degrees_north", "degrees_east"
    data.to_netcdf("a.nc", encoding={"nir": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}})
    image = assert_reads("a.nc", np.stack([values, values * 2], axis=1))
    assert (image.scene.axes, image.scene.band_names) == ("TCYX", ("red", "nir"))
    cli("wavelet-em a.nc -k 2 -o out")
    with rasterio.open("out/a.labels.tif") as result:
        assert result.xy(0, 0) == pytest.approx((10, 60))
    assert error(load("out/a.labels.tif"), TRUTH * np.isfinite(values)) == 0


@pytest.fixture
def address():
    """Of a server on this machine, which nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        with pytest.raises(BlockingIOError):
            server.accept()


def service(address):
    Path("s.xml").write_text(f"<GDAL_WMTS><GetCapabilitiesUrl>{address}</GetCapabilitiesUrl></GDAL_WMTS>")
    return "s.xml"


def sidecar(address, ending):
    vrt(f"a.tif.{ending}", f"/vsicurl/{address}")
    return raster("b.tif", BANDS[0]).rename("a.tif")


FETCHING = {
    "url": lambda address: vrt("a.vrt", address),
    "curl": lambda address: vrt("a.vrt", f"/vsizip//vsicurl/{address}"),
    "opendap": lambda address: vrt("a.vrt", f'NETCDF:"{address}":v'),
    "nested": lambda address: vrt("a.vrt", vrt("inner.png", f"/vsicurl/{address}")),
    "service": lambda address: vrt("a.vrt", service(address)),
    "renamed": lambda address: Path(service(address)).rename("a.img"),
    "mask": lambda address: sidecar(address, "msk"),
    "overviews": lambda address: sidecar(address, "ovr"),
}


@pytest.mark.parametrize("way", FETCHING)
def test_nothing_is_fetched(cli, address, way):
    assert "local data only" in cli("wavelet-em", FETCHING[way](address), status=1)


def test_gdal_is_offline_even_without_the_checks(address):
    for name in (address, f"/vsicurl/{address}", service(address)):
        with environment(GDAL_HTTP_TIMEOUT=1), pytest.raises(rasterio.RasterioIOError):
            rasterio.open(name)


def test_shapes_fetch_nothing(cli, address):
    raster("a.tif", BANDS[0])
    link = {"type": "FeatureCollection", "crs": {"type": "link", "properties": {"href": address}}, "features": []}
    Path("l.geojson").write_text(json.dumps(link))
    Path("l.shp").write_text(f"<OGRVRTDataSource><OGRVRTLayer name='a'><SrcDataSource>{address}</SrcDataSource>")
    assert "local data only" in cli("wavelet-em a.tif --labels l.geojson", status=1)
    assert "not a .shp file" in cli("wavelet-em a.tif --labels l.shp", status=1)


def test_no_code_is_run(cli, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    code = "<PixelFunctionLanguage>Python</PixelFunctionLanguage><PixelFunctionType>os.getpid</PixelFunctionType>"
    assert "holds code" in cli("wavelet-em", vrt("a.vrt", save("1.tif", BANDS[0]), band=code), status=1)
    Path("a.zarr").mkdir()
    layout = {"shape": [8, 8], "chunks": [8, 8], "dtype": "|u1", "fill_value": 0, "order": "C", "zarr_format": 2}
    Path("a.zarr/.zarray").write_text(json.dumps(layout | {"filters": None, "compressor": {"id": "pickle"}}))
    assert "pickle" in cli("wavelet-em a.zarr -o out", status=1)
